"""The `harmonic` config: a piano model that shares its weights across pitch."""
