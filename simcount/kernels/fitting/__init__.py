"""Maximum likelihood for log-link count models."""
