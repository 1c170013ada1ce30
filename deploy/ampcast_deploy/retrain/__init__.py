"""Training again on what the agent has recorded, and keeping the result only if it is better."""
