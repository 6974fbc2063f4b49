"""Training on many devices and many machines."""
