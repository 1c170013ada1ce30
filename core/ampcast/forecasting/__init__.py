"""The one forecaster: the agent runs it live and a backtest replays it."""
