"""Audio-to-MIDI training and transcription, built on `estimator_trainer`."""
