"""The half that runs on the device, as root, before anything is installed. It has the standard library only."""
