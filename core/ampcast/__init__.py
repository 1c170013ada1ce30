"""What the workstation and the device must do identically."""
