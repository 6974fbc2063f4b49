"""Everything that defines one speech model apart from its weights, and the sizes that follow."""

import dataclasses
import math
from typing import Self

from estimator_trainer import HParams, RunRecord, merge_hparams
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.speech.configs import CONFIGS, EFFECTS, default_hparams
from estimator_trainer.recipes.speech.vocabulary import Vocabulary

RECIPE = "speech"
#: The key of the transcript's tokens in a batch, and those of the multi-task CTC heads.
LABEL, HEADS = "label", ("label1", "label2", "label3")


@dataclasses.dataclass
class Recognizer:
    """`vocabularies` is by the labels' key in a batch. It is empty until a new run has chosen."""

    config: str
    hp: HParams
    vocabularies: dict[str, Vocabulary] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_config(cls, config: str) -> Self:
        return cls(config, default_hparams(config))

    @classmethod
    def of_record(cls, record: RunRecord) -> Self:
        values, config = dict(record.hparams), record.config.partition("/")[2]
        if config not in CONFIGS or "vocabularies" not in values:
            raise UserError(f"The run's config {record.config!r} is unknown, or has no vocabulary.")
        stored = values.pop("vocabularies")
        hp = merge_hparams(default_hparams(config), values)
        return cls(config, hp, {key: Vocabulary(v, hp.only_chinese) for key, v in stored.items()})

    def record(self) -> RunRecord:
        tokens = {key: vocabulary.tokens for key, vocabulary in self.vocabularies.items()}
        hparams = self.hp.values() | {"vocabularies": tokens}
        return RunRecord(f"{RECIPE}/{self.config}", hparams, RECIPE)

    def has_vocabularies_of(self, record: RunRecord) -> bool:
        return record.hparams["vocabularies"] == self.record().hparams["vocabularies"]

    @property
    def label_keys(self) -> tuple[str, ...]:
        return (LABEL, *HEADS) if self.hp.objective == "multitask" else (LABEL,)

    @property
    def effects(self) -> list[str]:
        return [effect for effect in EFFECTS if self.hp.get(f"augment_{effect}")]

    @property
    def batch_size(self) -> int:
        """Over all of this process's devices."""
        return self.hp.batch_size * self.hp.num_gpus

    @property
    def window_samples(self) -> int:
        return round(self.hp.sample_rate * self.hp.frame_ms / 1000)

    @property
    def hop_samples(self) -> int:
        return round(self.hp.sample_rate * self.hp.stride_ms / 1000)

    @property
    def fft_samples(self) -> int:
        """A spectrogram's is its window. Mel filters get the next power of two."""
        window = self.window_samples
        return window if self.hp.input_type == "spectrogram" else 1 << (window - 1).bit_length()

    @property
    def feature_size(self) -> int:
        return self.hp.num_audio_features * (1 + self.hp.delta + self.hp.delta_delta)

    @property
    def time_reduction(self) -> int:
        hp = self.hp
        return hp.reduction_factor if hp.encoder == "conformer" else math.prod(hp.conv_time_strides)

    def count_frames(self, num_samples: int) -> int:
        """Whole windows, at least one, rounded up to a multiple of `pad_to`."""
        frames = 1 + max(num_samples - self.window_samples, 0) // self.hop_samples
        return frames + -frames % self.hp.pad_to

    def count_samples(self, num_frames: int) -> int:
        return self.window_samples + (num_frames - 1) * self.hop_samples

    def total_steps(self, num_clips: int) -> int | None:
        """The length of `num_epochs`, in batches. With effects, a batch holds each clip twice."""
        per_epoch = max(num_clips // self.batch_size, 1) * (2 if self.effects else 1)
        return per_epoch * self.hp.num_epochs or None

    def check_features(self) -> None:
        bins = self.fft_samples // 2 + 1
        if self.hp.num_audio_features > bins:
            raise UserError(
                f"num_audio_features={self.hp.num_audio_features} is more than the {bins} bins of "
                f"{self.hp.frame_ms:g} ms at {self.hp.sample_rate} Hz. Ask for fewer."
            )
