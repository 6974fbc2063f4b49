"""The network that reads rhythm, metre, key, hands and spelling, its training and its decoding."""
