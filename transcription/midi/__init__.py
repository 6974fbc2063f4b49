"""MIDI: reading and writing its files, what its messages play, and note-seq's form of it."""
