"""The control room's view."""
