"""`ampcast demo`: train, run the agent on a fast clock, and tell what a subscriber received."""
