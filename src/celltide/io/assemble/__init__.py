"""From rows to a Panel: the period, duplicates and resampling."""
