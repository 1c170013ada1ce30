"""A simulated substation, and the demo."""
