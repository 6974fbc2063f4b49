"""What describes a run: its `HParams`, its `RunConfig` and its place in a cluster."""
