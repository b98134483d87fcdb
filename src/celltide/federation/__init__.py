"""The two steps of a federation, and the runner that drives them on one machine."""
