"""The experiments of the two papers that celltide implements."""
