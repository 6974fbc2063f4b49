"""The public names. `__init__.py` reads this list, and imports each on first use."""

from .one_call import transcribe as transcribe
from .transcribed import Note as Note
from .transcribed import Transcription as Transcription
