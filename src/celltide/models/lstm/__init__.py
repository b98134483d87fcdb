"""The paper's client model: two LSTMs, on adjacent and on periodic lags."""
