"""Showing results to people: the test's HTML report, piano-roll pictures and tables of notes."""

from transcription.report.comparison import ScoredPiece
from transcription.report.excerpt import audible
from transcription.report.note_table import save_notes_csv
from transcription.report.page import write_report
from transcription.report.picture import save_pianoroll

__all__ = ["ScoredPiece", "audible", "save_notes_csv", "save_pianoroll", "write_report"]
