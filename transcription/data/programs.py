"""General MIDI's instruments by name."""

from __future__ import annotations

import re

from estimator_trainer.errors import UserError, did_you_mean

__all__ = ["PROGRAM_NAMES", "program_of"]

_NAMES = """
acoustic_grand_piano bright_acoustic_piano electric_grand_piano honky_tonk_piano electric_piano_1
electric_piano_2 harpsichord clavinet
celesta glockenspiel music_box vibraphone marimba xylophone tubular_bells dulcimer
drawbar_organ percussive_organ rock_organ church_organ reed_organ accordion harmonica
tango_accordion
acoustic_guitar_nylon acoustic_guitar_steel electric_guitar_jazz electric_guitar_clean
electric_guitar_muted overdriven_guitar distortion_guitar guitar_harmonics
acoustic_bass electric_bass_finger electric_bass_pick fretless_bass slap_bass_1 slap_bass_2
synth_bass_1 synth_bass_2
violin viola cello contrabass tremolo_strings pizzicato_strings orchestral_harp timpani
string_ensemble_1 string_ensemble_2 synth_strings_1 synth_strings_2 choir_aahs voice_oohs
synth_choir orchestra_hit
trumpet trombone tuba muted_trumpet french_horn brass_section synth_brass_1 synth_brass_2
soprano_sax alto_sax tenor_sax baritone_sax oboe english_horn bassoon clarinet
piccolo flute recorder pan_flute blown_bottle shakuhachi whistle ocarina
lead_1_square lead_2_sawtooth lead_3_calliope lead_4_chiff lead_5_charang lead_6_voice
lead_7_fifths lead_8_bass_lead
pad_1_new_age pad_2_warm pad_3_polysynth pad_4_choir pad_5_bowed pad_6_metallic pad_7_halo
pad_8_sweep
fx_1_rain fx_2_soundtrack fx_3_crystal fx_4_atmosphere fx_5_brightness fx_6_goblins fx_7_echoes
fx_8_sci_fi
sitar banjo shamisen koto kalimba bagpipe fiddle shanai
tinkle_bell agogo steel_drums woodblock taiko_drum melodic_tom synth_drum reverse_cymbal
guitar_fret_noise breath_noise seashore bird_tweet telephone_ring helicopter applause gunshot
"""
#: By program, counted from 0.
PROGRAM_NAMES = tuple(_NAMES.split())

_OTHER_NAMES = {
    "piano": "acoustic_grand_piano",
    "electric_piano": "electric_piano_1",
    "clavi": "clavinet",
    "organ": "church_organ",
    "guitar": "acoustic_guitar_steel",
    "acoustic_guitar": "acoustic_guitar_steel",
    "classical_guitar": "acoustic_guitar_nylon",
    "electric_guitar": "electric_guitar_clean",
    "bass": "electric_bass_finger",
    "electric_bass": "electric_bass_finger",
    "double_bass": "contrabass",
    "harp": "orchestral_harp",
    "strings": "string_ensemble_1",
    "choir": "choir_aahs",
    "voice": "voice_oohs",
    "synth_voice": "synth_choir",
    "horn": "french_horn",
    "sax": "alto_sax",
    "saxophone": "alto_sax",
}


def program_of(name: str) -> int:
    """The program, from 0, of a name such as `violin` or `Acoustic Guitar (nylon)`."""
    programs = {known: program for program, known in enumerate(PROGRAM_NAMES)}
    programs |= {other: programs[known] for other, known in _OTHER_NAMES.items()}
    for known, program in programs.items():
        if _letters(known) == _letters(name):
            return program
    raise UserError(
        f"instrument={name} is not a General MIDI instrument.{did_you_mean(name.lower(), programs)}"
        " Give a name such as violin, flute, alto_sax, guitar or voice."
    )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
