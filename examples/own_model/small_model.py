"""A transcription model of your own: the half that needs only NumPy, and its config.

    scripts/train.sh --config=examples/own_model/small_model.py:CONFIG \
        --examples_path=recordings/ --run_dir=R

docs/training/own-model.md goes through it.
"""

import numpy as np

from estimator_trainer.audio.decode import read_audio
from estimator_trainer.audio.spectrogram import stft_power_blocks
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.models.chunks import Chunking
from transcription.models.configs import Config
from transcription.models.family import Family
from transcription.models.rolls import Rolls, notes_from_rolls
from transcription.notes import MIN_PITCH, NUM_KEYS

SAMPLE_RATE, WINDOW_SAMPLES, HOP_SAMPLES = 16_000, 2048, 512
NUM_BINS = 512  # Up to 4 kHz.
FRAMES_PER_SEC = SAMPLE_RATE / HOP_SAMPLES
EXCERPT_FRAMES = 64
VELOCITY = 80


class SpectrumFeaturizer:
    """Compressed magnitudes in, and rolls of onsets and of sounding keys as the labels."""

    sustain = True
    excerpt_secs = EXCERPT_FRAMES / FRAMES_PER_SEC
    shapes = Shapes((NUM_BINS,), {"onsets": (NUM_KEYS,), "frames": (NUM_KEYS,)})

    @property
    def cache_key(self):
        return {"featurizer": "small"}  # With any hparams that `prepare` reads.

    def spectrogram(self, source):
        blocks = stft_power_blocks(read_audio(source, SAMPLE_RATE), WINDOW_SAMPLES, HOP_SAMPLES)
        return np.concatenate([np.log1p(np.sqrt(power[:, :NUM_BINS])) for power in blocks])

    def prepare(self, piece):
        return {"spec": self.spectrogram(piece.audio)}

    def whole(self, stored):
        return self._example(stored, 0, len(stored["spec"]))

    def excerpt(self, stored, rng, draw_another):
        first = rng.integers(max(len(stored["spec"]) - EXCERPT_FRAMES, 0) + 1)
        return self._example(stored, first, first + EXCERPT_FRAMES)

    def _example(self, stored, first, stop):
        spec, notes = stored["spec"][first:stop], stored.notes()
        starts = np.rint(notes.onset_secs * FRAMES_PER_SEC)
        ends = np.rint(notes.offset_secs * FRAMES_PER_SEC)
        frames = first + np.arange(len(spec))[:, np.newaxis]
        key_of_note = np.eye(NUM_KEYS, dtype=bool)[notes.pitches - MIN_PITCH]
        labels = {
            "onsets": (frames == starts) @ key_of_note,
            "frames": ((frames >= starts) & (frames < ends)) @ key_of_note,
        }
        return LabelledFrames(spec, {name: x.astype(np.float32) for name, x in labels.items()})


class SmallFamily(Family):
    output_names = ("onset_probs", "frame_probs")
    frames_per_second = FRAMES_PER_SEC
    fixed_hparams = ("units", "reach")

    def featurizer(self, training=False):
        return SpectrumFeaturizer()

    def chunking(self):
        return Chunking(frames=1000, context=self.hparams.reach)

    def decode(self, blocks):
        return notes_from_rolls(map(self._rolls, blocks), FRAMES_PER_SEC)

    def _rolls(self, block):
        onsets = block["onset_probs"] > self.hparams.predict_onset_threshold
        sounding = onsets | (block["frame_probs"] > self.hparams.predict_frame_threshold)
        return Rolls(onsets, sounding, np.full(onsets.shape, VELOCITY))


CONFIG = Config(
    name="small",
    family=SmallFamily,
    graph="small_graph:SmallGraph",  # By name, so that TensorFlow is imported only when needed.
    defaults={
        "units": 128,
        "reach": 2,
        "batch_size": 8,
        "learning_rate": 0.003,
        "predict_onset_threshold": 0.5,
        "predict_frame_threshold": 0.5,
    },
    default_steps=2000,
)
