"""Making training data: notes to play, instruments to play them on, and the files of both."""
