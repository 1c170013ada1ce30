"""Training, pushing and checking a folder of sites."""
