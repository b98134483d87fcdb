"""Files and frames to a Panel, and generated traffic."""
