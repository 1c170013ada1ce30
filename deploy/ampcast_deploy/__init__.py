"""Gets the agent and its models onto devices."""
