from .note_table import save_notes_csv as save_notes_csv
from .picture import save_pianoroll as save_pianoroll
from .score_report import ScoredPiece as ScoredPiece
from .score_report import audible as audible
from .score_report import write_report as write_report
