"""Which cells run out of capacity, and in which month."""
