"""Putting the agent on a device: a kit is made on the workstation, carried over, and run there."""
