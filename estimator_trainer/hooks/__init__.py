"""The session hooks that make up training. Each does one thing."""
