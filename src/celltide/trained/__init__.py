"""A trained model: what it holds, how it forecasts, and its folder."""
