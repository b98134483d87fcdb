"""The default model: a small gated network over adjacent and periodic inputs."""
