"""The Forecaster, the fitted model and its folder, output tables and backtests."""
