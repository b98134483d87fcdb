"""Choose participants and codec rate from short simulated runs."""
