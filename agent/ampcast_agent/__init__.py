"""The service that runs in the substation."""
