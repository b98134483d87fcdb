"""Forecasting models: pure functions of parameters and history."""
