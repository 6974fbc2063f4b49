"""Sheet music: from performed notes to their written form, and from that to a score."""
