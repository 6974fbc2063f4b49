"""A batch through the front end, the encoder and the objective's decoders."""

import contextlib
import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.audio import spec_augment
from estimator_trainer.layers import masked
from estimator_trainer.recipes.speech.decoders import Ctc, Decoder, Speller, Tokens, Transducer
from estimator_trainer.recipes.speech.encoders import conformer, deepspeech2, reduced
from estimator_trainer.recipes.speech.features import compute_features
from estimator_trainer.recipes.speech.recognizer import HEADS, LABEL, Recognizer

SCOPE = "speech"
ENCODER_SCOPE = f"{SCOPE}/encoder"

_ENCODERS = {"conformer": conformer, "deepspeech2": deepspeech2}
_DECODERS: dict[str, type[Decoder]] = {
    "ctc": Ctc,
    "las": Speller,
    "multitask": Speller,
    "transducer": Transducer,
}
_WAVE_CHANNELS = 64


class Outputs(NamedTuple):
    decoded: Tokens
    #: Each is [batch], and 0 for a clip with no label. There are none in PREDICT mode.
    losses: dict[str, tf.Tensor]


def network(batch: Mapping[str, tf.Tensor], model: Recognizer, mode: str) -> Outputs:
    """A second call in the same graph uses the same variables."""
    hp, training = model.hp, mode == et.ModeKeys.TRAIN
    with (
        tf.variable_scope(SCOPE, reuse=tf.AUTO_REUSE, use_resource=True),
        et.mixed_precision() if hp.dtype == "mixed" else contextlib.nullcontext(),
    ):
        with tf.variable_scope("encoder"):
            layers = _encoded(batch, model, training)
        lengths = reduced(batch["input_length"], model.time_reduction)

        def decoder(kind: type[Decoder], encoded: tf.Tensor, key: str) -> Decoder:
            return kind(encoded, lengths, model.vocabularies[key].blank, hp, training)

        with tf.variable_scope("decoder"):
            main = decoder(_DECODERS[hp.objective], layers[-1], LABEL)
            if mode == et.ModeKeys.PREDICT:
                return Outputs(main.decode(), {})
            losses = main.losses(labels_of(batch, LABEL, model))
            decoded = main.decode()
        for number, key in enumerate(model.label_keys[1:], 1):
            # The heads read the encoder at a third, two thirds and the whole of its depth.
            layer = layers[math.ceil(number * len(layers) / len(HEADS)) - 1]
            with tf.variable_scope(f"head{number}"):
                terms = decoder(Ctc, layer, key).losses(labels_of(batch, key, model))
            losses[f"ctc{number}_loss"] = terms["ctc_loss"]
    has_label = batch[f"{LABEL}_length"] > 0
    return Outputs(decoded, {k: tf.where_v2(has_label, v, 0.0) for k, v in losses.items()})


def labels_of(batch: Mapping[str, tf.Tensor], key: str, model: Recognizer) -> Tokens:
    """Numbered from 0 whatever `blank_at_zero` is, and at least one token wide."""
    lengths = batch[f"{key}_length"]
    numbers = batch[key] - int(model.hp.blank_at_zero)
    numbers = tf.pad(numbers, [[0, 0], [0, tf.maximum(1 - tf.shape(numbers)[1], 0)]])
    return Tokens(masked(numbers, lengths), lengths)


def _encoded(batch: Mapping[str, tf.Tensor], model: Recognizer, training: bool) -> list[tf.Tensor]:
    hp, lengths = model.hp, batch["input_length"]
    x = compute_features(batch["wavs"], lengths, model) if hp.use_mel_layer else batch["feature"]
    if training:
        x = spec_augment.mask_bands(x, hp.freq_masks, hp.freq_mask_bands)
        x = spec_augment.mask_frames(x, hp.time_masks, hp.time_mask_frames, lengths)
    x = tf.cast(x, tf.float32 if hp.dtype == "float32" else tf.float16)
    extra = _wave_info(batch["wavs"], x, model) if hp.add_wav_info else None
    return _ENCODERS[hp.encoder](x, lengths, extra, hp, training)


def _wave_info(wavs: tf.Tensor, features: tf.Tensor, model: Recognizer) -> tf.Tensor:
    """For each output frame, learnt features of the raw samples under it."""
    frames = reduced(tf.shape(features)[1], model.time_reduction)
    width = model.time_reduction * model.hop_samples
    rows = tf.pad(wavs, [[0, 0], [0, width + model.hop_samples]])[:, : frames * width]
    rows = tf.cast(tf.reshape(rows, [tf.shape(wavs)[0], frames, width]), features.dtype)
    return tf.abs(et.layers.dense(rows, _WAVE_CHANNELS, use_bias=False, scope="wave"))
