"""Showing results to people: HTML pages, piano-roll pictures and tables of notes."""

from transcription.report.note_table import save_notes_csv
from transcription.report.picture import save_pianoroll
from transcription.report.score_report import ScoredPiece, audible, write_report

__all__ = ["ScoredPiece", "audible", "save_notes_csv", "save_pianoroll", "write_report"]
