"""A manifest's clips: which can be used, and their samples and labels. Audio stays on disk."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import audio_info, read_audio
from estimator_trainer.data.workers import map_items
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.manifests import Recording
from estimator_trainer.recipes.speech.recognizer import HEADS, LABEL, Recognizer
from estimator_trainer.recipes.speech.vocabulary import UnknownToken

_log = logging.getLogger(__name__)

#: Self-attention takes memory by the square of the length.
MAX_CLIP_SECS = 120
_NAMED = 5

Labels = dict[str, NDArray[np.int32]]


class Clip(NamedTuple):
    """A recording as its header describes it, or with the `error` that keeps it from being read."""

    recording: Recording
    secs: float = 0.0
    sample_rate: int = 0
    error: str | None = None


def measure(recordings: Sequence[Recording]) -> list[Clip]:
    """Reads every header. It is an error if none can be read."""

    def measured(recording: Recording) -> Clip:
        info = audio_info(recording.path)
        if info.secs > MAX_CLIP_SECS:
            raise UserError(
                f"{recording.path} lasts {info.secs:.0f} s, and the limit is {MAX_CLIP_SECS}: "
                "split it into utterances."
            )
        return Clip(recording, info.secs, info.sample_rate)

    results = map_items(measured, recordings, "Reading headers")
    clips = [
        Clip(recording, error=str(result)) if isinstance(result, UserError) else result
        for recording, result in zip(recordings, results, strict=True)
    ]
    if all(clip.error for clip in clips):
        raise UserError(
            f"No recording can be read. {recordings[0].place}: {clips[0].error} "
            "Relative paths start from the manifest's folder."
        )
    return clips


class SpeechCorpus:
    """Clips in the manifest's order."""

    def __init__(self, clips: Sequence[Clip], model: Recognizer) -> None:
        self.clips = list(clips)
        self.model = model
        #: The clips that could not be read when their turn came.
        self.failed: set[int] = set()

    def __len__(self) -> int:
        return len(self.clips)

    def for_training(self) -> "SpeechCorpus":
        """The clips that can be trained on. The others are counted in the log."""
        flaws = self.report_flaws("Skipped")
        usable = [clip for clip, flaw in zip(self.clips, flaws, strict=True) if not flaw]
        if not usable:
            place = self.clips[0].recording.place
            raise UserError(f"No clip can be trained on. The first, {place}, is {flaws[0]}.")
        _log.info(
            "Training on %d clips, %.1f minutes.", len(usable), sum(c.secs for c in usable) / 60
        )
        return SpeechCorpus(usable, self.model)

    def report_flaws(self, fate: str) -> list[str | None]:
        """Why each clip gives no loss, if it doesn't. `fate` starts the line that counts them."""
        outcomes = map(self._labels_or_flaw, self.clips)
        flaws = [outcome if isinstance(outcome, str) else None for outcome in outcomes]
        flawed = [(clip, flaw) for clip, flaw in zip(self.clips, flaws, strict=True) if flaw]
        for clip, flaw in flawed[:_NAMED]:
            _log.warning("%s: %s is %s.", clip.recording.place, clip.recording.name, flaw)
        if flawed:
            kinds = Counter(flaw.partition(":")[0] for _, flaw in flawed)
            counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
            _log.warning("%s: %d of %d clips (%s).", fate, len(flawed), len(flaws), counts)
        return flaws

    def samples(self, index: int) -> NDArray[np.float32]:
        """No samples if the clip can't be read, so that one bad file ends no job."""
        clip = self.clips[index]
        try:
            if clip.error:
                raise UserError(clip.error)
            return read_audio(clip.recording.path, self.model.hp.sample_rate)
        except UserError as error:
            if index not in self.failed:
                _log.warning("%s: %s", clip.recording.place, error)
            self.failed.add(index)
            if len(self.failed) == len(self):
                raise UserError(f"No recording can be decoded. {error}") from None
            return np.zeros(0, np.float32)

    def labels(self, index: int) -> Labels:
        """By their key in a batch. They are empty for a clip that is to give no loss."""
        labels = self._labels_or_flaw(self.clips[index])
        if index in self.failed or isinstance(labels, str):
            return dict.fromkeys(self.model.label_keys, np.zeros(0, np.int32))
        return labels

    def _encoded(self, clip: Clip) -> Labels:
        text, first = clip.recording.transcript, int(self.model.hp.blank_at_zero)
        vocabularies = self.model.vocabularies.items()
        return {key: np.array(v.encode(text), np.int32) + first for key, v in vocabularies}

    def _labels_or_flaw(self, clip: Clip) -> Labels | str:
        model, hp = self.model, self.model.hp
        num_samples = round(clip.secs * hp.sample_rate)
        if clip.error:
            return f"unreadable: {clip.error.rstrip('.')}"
        if clip.secs > hp.wav_max_duration:
            return "longer than wav_max_duration"
        if num_samples < model.window_samples:
            return "shorter than one window"
        try:
            labels = self._encoded(clip)
        except UnknownToken as error:
            return f"outside the vocabulary: {error}"
        if not len(labels[LABEL]):
            return "without a transcript"
        outputs = math.ceil(model.count_frames(num_samples) / model.time_reduction)
        for key, label in labels.items():
            needed = len(label)
            if key in HEADS or hp.objective == "ctc":
                # CTC needs a blank between two equal tokens.
                needed += int(np.count_nonzero(label[1:] == label[:-1]))
            if outputs < needed:
                return "too short for the transcript"
        return labels
