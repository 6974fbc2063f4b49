"""The public names. `__init__.py` reads this list, and imports each on first use."""

from .alignment.aligner import align as align
from .alignment.result import AlignedBar as AlignedBar
from .alignment.result import AlignedNote as AlignedNote
from .alignment.result import Alignment as Alignment
from .inference.live import Heard as Heard
from .inference.live import Listener as Listener
from .inference.live import Onset as Onset
from .inference.live import PedalChange as PedalChange
from .inference.options import Options as Options
from .inference.result import Note as Note
from .inference.result import Transcription as Transcription
from .notation.sheet import SheetMusic as SheetMusic
from .notation.sheet import notate as notate
from .transcriber import transcribe as transcribe
