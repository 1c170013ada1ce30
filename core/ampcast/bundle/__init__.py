"""The model bundle and its signed transfer."""
