"""Real federations: the site's and the coordinator's steps inside NVIDIA FLARE's processes."""
