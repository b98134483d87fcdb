"""Decisions from forecasts: sleep windows, congestion and the busy hour."""
