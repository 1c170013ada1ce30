"""Taking, trying and withdrawing models, and answering pulls."""
