"""Live trackers that turn polls and forecasts into alerts. They do no I/O and read no clock."""
