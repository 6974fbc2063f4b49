"""Onsets and Frames: one network builder for every row of `generations`."""
