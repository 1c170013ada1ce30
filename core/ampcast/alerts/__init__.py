"""The alert rule, as plain functions that the agent runs live and the backtest replays."""
