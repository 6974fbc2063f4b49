"""Matching a score to a performance, note by note. Start reading at `aligner.py`."""
