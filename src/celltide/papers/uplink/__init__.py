"""The figures of "Resource Allocation for Compression-aided Federated Learning with High
Distortion Rate"."""
