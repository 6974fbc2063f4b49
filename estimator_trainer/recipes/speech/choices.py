"""Which model a command means, worked out without TensorFlow.

Hparams are a config's defaults or what a run has stored, then the YAML files, then `--hparams`.
"""

from collections.abc import Sequence
from pathlib import Path

from estimator_trainer import HParams, RunRecord, merge_hparams
from estimator_trainer.cli.flags import Args
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.speech.configs import FIXED_HPARAMS, check_hparams, default_hparams
from estimator_trainer.recipes.speech.corpus import Clip
from estimator_trainer.recipes.speech.recognizer import HEADS, LABEL, Recognizer
from estimator_trainer.recipes.speech.vocabulary import Vocabulary
from estimator_trainer.recipes.speech.yaml_configs import read_yaml
from estimator_trainer.runs.settings import check_fixed

_HIGHEST_CHOSEN_RATE = 16_000
_VOCABULARY_FLAGS = {LABEL: "vocab_file"} | {key: f"head{key[-1]}_vocab_file" for key in HEADS}
_SCHEDULE = ("warmup_steps", "decay_steps")


def read_overrides(args: Args, manifest_key: str = "manifest") -> None:
    """Checks the YAML files and `--hparams`, and gives flags that were left out the files' values.

    The files' `manifest_key` is what `--manifest` defaults to.
    """
    paths = [Path(path) for path in (args.data_config, args.model_config) if path]
    args.yaml_hparams, flags = read_yaml(paths)
    default_hparams("small").parse(args.hparams)
    flags["manifest"] = flags.get(manifest_key)
    for name, value in flags.items():
        if value is not None and hasattr(args, name) and name not in args.given:
            setattr(args, name, value)


def choose_model(args: Args, record: RunRecord | None, *, anew: bool = False) -> Recognizer:
    """The model of `record` or a new one, with the overrides that `read_overrides` has seen.

    A run that starts `anew` from `record` gets a schedule of its own.
    """
    config = getattr(args, "config", None)
    if record is None:
        model = Recognizer.of_config(
            config or ("tensorflow_asr" if args.data_config or args.model_config else "small")
        )
    else:
        model = Recognizer.of_record(record)
        if config not in (None, model.config):
            raise UserError(f"The run has config {model.config}, not {config}. Leave --config out.")
    for name in _SCHEDULE if anew else ():
        model.hp.set_hparam(name, default_hparams(model.config).get(name))
    stored = model.hp
    model.hp = merge_hparams(stored, {}, args.yaml_hparams, args.hparams)
    check_hparams(model.hp)
    if record:
        _keep_what_the_weights_need(model.hp, stored)
    for key, flag in _VOCABULARY_FLAGS.items():
        if path := getattr(args, flag, None):
            if key not in model.label_keys:
                raise UserError(f"--{flag} is for objective=multitask. Leave it out.")
            model.vocabularies[key] = Vocabulary.read(Path(path), model.hp.only_chinese)
    return model


def complete_from_data(model: Recognizer, clips: Sequence[Clip]) -> None:
    """Gives a new model the sample rate and the vocabularies that nobody has named."""
    hp = model.hp
    if not clips and not (hp.sample_rate and LABEL in model.vocabularies):
        raise UserError(
            "Without --manifest, a new run needs --vocab_file and a sample_rate hparam."
        )
    hp.sample_rate = hp.sample_rate or min(max(c.sample_rate for c in clips), _HIGHEST_CHOSEN_RATE)
    model.check_features()
    if LABEL not in model.vocabularies:
        transcripts = (clip.recording.transcript for clip in clips)
        model.vocabularies[LABEL] = Vocabulary.of_transcripts(transcripts, hp.only_chinese)
    for key in model.label_keys:
        model.vocabularies.setdefault(key, model.vocabularies[LABEL])


def _keep_what_the_weights_need(hp: HParams, stored: HParams) -> None:
    for name in ("sample_rate", *_SCHEDULE):  # A run has replaced a 0 with what it worked out.
        hp.set_hparam(name, hp.get(name) or stored.get(name))
    # Only float16 stores its weights in another way.
    changes_storage = (hp.dtype == "float16") != (stored.dtype == "float16")
    fixed = [*FIXED_HPARAMS, "dtype"] if changes_storage else FIXED_HPARAMS
    check_fixed(stored.values(), hp.values(), fixed)
