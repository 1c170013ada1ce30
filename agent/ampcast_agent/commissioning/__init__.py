"""What `init`, `probe` and `check` do."""
