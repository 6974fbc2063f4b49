"""Audio-to-MIDI training and transcription, built on `estimator_trainer`.

    import transcription
    notes = transcription.transcribe("song.mp3")
    notes.write_midi("song.mid")

`__init__.pyi` lists the names. They are imported on first use, so importing this costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
