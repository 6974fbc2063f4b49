"""The public names. `__init__.py` reads this list, and imports each on first use."""

from .live import Heard as Heard
from .live import Listener as Listener
from .live import Onset as Onset
from .one_call import transcribe as transcribe
from .options import Options as Options
from .transcribed import Note as Note
from .transcribed import Transcription as Transcription
