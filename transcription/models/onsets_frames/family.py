"""Every generation of Onsets and Frames as one `Family`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

import estimator_trainer as et
from estimator_trainer.cpu import cpu_has_bfloat16, usable_cores
from estimator_trainer.run_config import default_session_config
from transcription.data.midi_writer import LEGACY_TICKS_PER_BEAT
from transcription.models.configs import Config
from transcription.models.family import Chunking, Family, Outputs, Tensors
from transcription.models.onsets_frames import checkpoints, decoding
from transcription.models.onsets_frames.drum_maps import hit_map, map_roll
from transcription.models.onsets_frames.featurizer import OnsetsFramesFeaturizer
from transcription.models.onsets_frames.generations import GENERATIONS
from transcription.models.onsets_frames.limits import check_hparams
from transcription.models.onsets_frames.losses import losses
from transcription.models.onsets_frames.network import Network
from transcription.models.onsets_frames.stack import ConvStack
from transcription.notes import Notes

if TYPE_CHECKING:
    from transcription.data.input_fn import Features

__all__ = ["OnsetsFrames"]

_STACKS = 4
_STORED_RATE = "training/learning_rate"

# An LSTM can remember any distance, so pieces of up to eight minutes go through whole, as in the
# original. Longer ones are cut, with half a minute of context, to keep memory flat.
_CHUNKING = Chunking(frames=15_000, context=1_000)


class OnsetsFrames(Family):
    ticks_per_beat = LEGACY_TICKS_PER_BEAT
    fixed_hparams = (
        *("sample_rate", "spec_type", "spec_hop_length", "spec_n_bins", "spec_fmin"),
        *("spec_mel_htk", "spec_log_amplitude", "cqt_bins_per_octave"),
        *("num_filters", "temporal_sizes", "freq_sizes", "pool_sizes", "fc_size"),
        *(f"{role}_lstm_units" for role in ("onset", "offset", "velocity", "frame", "combined")),
        *("acoustic_rnn_stack_size", "combined_rnn_stack_size", "lstm_forget_bias"),
        *("bidirectional", "onset_bidirectional", "frame_bidirectional"),
        *("share_conv_features", "offset_network"),
    )
    # Batch norm's moving statistics too, which the original left at their initial values.
    warm_start_variables = ("(onsets|offsets|velocity|frame)/(?!.*/Adam)",)

    def __init__(self, config: Config, hparams: et.HParams, *, portable: bool = False) -> None:
        super().__init__(config, hparams, portable=portable)
        check_hparams(hparams)
        self.generation = GENERATIONS[config.name]
        self.is_drum = hparams.get("drums_only", False)
        self.pools_losses = not self.generation.logit_losses
        self.output_names = ("onset_probs", "velocity_values")
        if not self.is_drum:
            has_offsets = hparams.get("offset_network", self.generation.has_offsets)
            self.output_names += ("frame_probs", "offset_probs")[: 1 + has_offsets]
        self.frames_per_second = self.featurizer().frames_per_second
        if hparams.get("drum_prediction_map"):
            hit_map(hparams.drum_prediction_map)

    @classmethod
    def recognise(cls, config: Config, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        generation, shapes = GENERATIONS[config.name], et.checkpoint_shapes(checkpoint)
        if not checkpoints.has_network_of(generation, shapes, preferred):
            return None
        # Training goes on exactly as the original's would have.
        found = {"batch_norm_warm_up": False, "precision": "float32"}
        if _STORED_RATE in shapes and (rate := tf.train.load_variable(checkpoint, _STORED_RATE)):
            found["learning_rate"] = float(str(rate))
        return found | checkpoints.implied_hparams(generation, shapes)

    def aliases(self, checkpoint: str) -> Callable[[str], Iterable[str]]:
        return checkpoints.aliases(et.checkpoint_shapes(checkpoint))

    def featurizer(self, training: bool = False) -> OnsetsFramesFeaturizer:
        return OnsetsFramesFeaturizer(
            self.hparams.values(), self.generation.features, training=training
        )

    def network(self, spec: tf.Tensor, lengths: tf.Tensor, training: bool) -> Tensors:
        precision = self.hparams.precision
        if precision == "auto":
            # Inference keeps to float32, so that old checkpoints give the original's numbers.
            precision = "bfloat16" if training and cpu_has_bfloat16() else "float32"
        dtype = tf.float32 if self.portable else tf.as_dtype(precision)
        stack = ConvStack(self.generation, self.hparams, dtype, self.portable)
        return Network(stack, training)(spec, lengths)

    def losses(self, outputs: Tensors, labels: Tensors, lengths: tf.Tensor) -> Tensors:
        return losses(self.generation, self.hparams, outputs, labels, lengths)

    def train_op(self, loss: tf.Tensor) -> tf.Operation:
        hp = self.hparams
        rate = et.exponential_decay(hp.learning_rate, hp.decay_steps, hp.decay_rate)
        optimizer = tf.train.AdamOptimizer(rate)
        clip = hp.clip_norm or None
        if self.generation.trainer == "slim":
            et.summaries.scalar("learning_rate", rate)
            return et.create_train_op(loss, optimizer, clip_norm=clip, summarize_gradients=True)
        # Magenta 2 reads its rate from this variable. We only keep it up to date for its sake.
        stored_rate = tf.get_variable(
            _STORED_RATE,
            initializer=hp.learning_rate,
            trainable=False,
            collections=[tf.GraphKeys.GLOBAL_VARIABLES, et.OPTIONAL_VARIABLES],
        )
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, stored_rate.assign(hp.learning_rate).op)
        et.summaries.scalar("training/learning_rate_1", rate)
        return et.create_train_op(loss, optimizer, clip_global_norm=clip, scope="training")

    def session_config(self, training: bool) -> tf.ConfigProto:
        # Stacks, parts and LSTM directions run side by side. Splitting each op as well only pays
        # in training, on more cores than there are stacks.
        config = default_session_config()
        if not training or usable_cores() <= _STACKS:
            config.intra_op_parallelism_threads = 1
        return config

    def chunking(self) -> Chunking:
        return _CHUNKING

    def decode(self, blocks: Iterable[Outputs]) -> Notes:
        hp = self.hparams
        if drum_map := hp.get("drum_prediction_map"):
            blocks = ({name: map_roll(b[name], drum_map) for name in b} for b in blocks)
        if hp.viterbi_decoding:
            probs = ((b["onset_probs"], b["frame_probs"], self._velocities(b)) for b in blocks)
            rolls = decoding.viterbi_rolls(probs, hp.viterbi_alpha)
        else:
            rolls = map(self._threshold, blocks)
        if self.is_drum:
            return decoding.hits_from_rolls(rolls, self.frames_per_second)
        notes = decoding.notes_from_rolls(rolls, self.frames_per_second)
        return notes.select((notes.offset_secs - notes.onset_secs) * 1000 >= hp.min_duration_ms)

    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        from transcription.models.onsets_frames.spectrogram_graph import spectrogram_graph

        featurizer = self.featurizer()
        normalize = featurizer.shapes.transcribe_spec or self.hparams.get("normalize_audio", False)
        return spectrogram_graph(samples, featurizer.spec, normalize)

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        titles = {"onset": "Onset", "offset": "Offset", "frame": "Activation"}
        return {
            f"{title}Pianorolls": (labels[f"{head}s"], outputs[f"{head}_probs"])
            for head, title in titles.items()
            if f"{head}_probs" in self.output_names
        }

    def metrics(self, outputs: Tensors, features: Features, labels: Tensors) -> dict[str, Any]:
        from transcription.models.onsets_frames.metrics import metric_ops

        return metric_ops(self, outputs, features, labels)

    def piece_metrics(
        self, reference: Notes, estimate: Notes, frame_labels: NDArray[np.float32]
    ) -> dict[str, float]:
        from transcription.models.onsets_frames.metrics import piece_metrics

        return piece_metrics(self, reference, estimate, frame_labels)

    def _threshold(self, block: Outputs) -> decoding.Rolls:
        """A threshold of 0 for onsets or offsets means that they are ignored."""
        hp = self.hparams
        onsets = block["onset_probs"] > hp.predict_onset_threshold
        if self.is_drum:
            return decoding.Rolls(onsets, onsets, self._velocities(block))
        active = block["frame_probs"] > hp.predict_frame_threshold
        if hp.predict_onset_threshold:
            active |= onsets
        if hp.get("predict_offset_threshold") and "offset_probs" in block:
            active &= block["offset_probs"] <= hp.predict_offset_threshold
        return decoding.Rolls(onsets, active, self._velocities(block))

    def _velocities(self, block: Outputs) -> NDArray[np.int64]:
        values = np.nan_to_num(block["velocity_values"]).clip(0, 1).astype(np.float64)
        scaled = values * self.hparams.velocity_scale + self.hparams.velocity_bias
        return scaled.clip(0, 127).astype(np.int64)
