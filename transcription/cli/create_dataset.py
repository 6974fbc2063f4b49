"""`onsets_frames_transcription_create_dataset`: records cut, mixed and preprocessed with Beam.

In 2018 this was the name of the MAPS command, and with `--input_dir` it still is.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from transcription.cli.create_dataset_maps import add_flags, create_maps, generation_of
from transcription.cli.create_tfrecords import add_beam_flags, check_beam_output
from transcription.creation.plans import read_plans
from transcription.models.configs import get_config

_RECORDED_FLAGS = (
    "min_length",
    "max_length",
    "sample_rate",
    "preprocess_examples",
    "preprocess_train_example_multiplier",
    "config",
    "dataset_config",
)


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_create_dataset",
        "Cuts, mixes and preprocesses records into --output_directory, with Apache Beam.\n"
        "With --input_dir, writes MAPS into --output_dir as this command did in 2018.",
    )
    add_flags(flags)
    add_beam_flags(flags)
    flags.path("dataset_config", "maestro", "maestro, a folder of records, or a JSON file.")
    flags.string("hparams", "", "name=value,... for preprocessing.")
    flags.boolean("preprocess_examples", False, "Store spectrograms and labels, not audio.")
    flags.integer(
        "preprocess_train_example_multiplier",
        1,
        "How many augmented copies to make of each preprocessed training part.",
        minimum=1,
    )
    flags.boolean("load_audio_with_librosa", False, "Not needed: every format is read without it.")
    return run_command(flags, _work, argv)


def _work(args: Args) -> None:
    if args.input_dir:
        create_maps(args, args.config if "config" in args.given else "onsets_frames_2018")
        return
    if not args.output_directory:
        raise UserError("--output_directory is required, or for MAPS --input_dir. See --help.")
    check_beam_output(args.output_directory)
    hparams = get_config(args.config).hparams().parse(args.hparams)
    plans = read_plans(args.dataset_config)

    start_tensorflow(args.log)  # First, because it also keeps Beam from taking over the log.
    from transcription.creation.parts import Cutting, Preprocessor
    from transcription.creation.pipelines import (
        FileSystems,
        Step,
        check_file_system,
        record_files,
        write_datasets,
    )

    steps = []
    for plan in plans:
        training, preprocessor = plan.process_for_training, None
        if args.preprocess_examples:
            copies = args.preprocess_train_example_multiplier if training else 1
            generation = generation_of(args.config)
            preprocessor = Preprocessor(hparams.values(), generation, training, copies)
            preprocessor.featurizer()  # Refuses bad hparams before any work.
        cutting = Cutting(args.sample_rate)
        if training:
            cutting = Cutting(args.sample_rate, args.min_length, args.max_length)
        steps.append(Step(plan, [record_files(path) for path in plan.paths], cutting, preprocessor))

    folder = args.output_directory
    check_file_system(folder)
    if FileSystems.match([FileSystems.join(folder, "*.tfrecord-*")], [1])[0].metadata_list:
        raise UserError(f"--output_directory={folder} holds records already: name a new folder.")
    settings = {name: getattr(args, name) for name in _RECORDED_FLAGS}
    settings |= {"hparams": hparams.to_json(sort_keys=True), "datasets": [s.plan for s in steps]}
    with FileSystems.create(FileSystems.join(folder, "config.txt")) as file:
        file.write("\n\n".join(f"{name}: {value}" for name, value in settings.items()).encode())
    write_datasets(steps, folder, args.pipeline_options.split(","))


if __name__ == "__main__":
    sys.exit(main())
