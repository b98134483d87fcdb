"""The default model for periods of one day."""
