"""Rebuilds spoken digits from YAMNet's embedding, and from its first map.

    scripts/benchmarks/inversion.sh DATA [--minutes=M] [--work_dir=FOLDER]

DATA holds `fsdd` and `teachers`. The records take 1.3 GB. The last line is a JSON object, and the
exit status is 1 if a target is missed.
"""

import json
import sys
from pathlib import Path

import numpy as np
from recipe_runs import flags_of, fsdd_manifests, parser, ridge, run, work_folder

from estimator_trainer.recipes.inversion.cli import main as invert

# Each layer's share of the minutes.
SHARES = {"embedding": 0.8, "pool1": 0.2}
TRAINING = "adv_loss_weight=0 batch_size=16 generator_lr=0.002 lr_schedule=budget dense_units=256"


def ridge_l1(train: Path, test: Path) -> float:
    """A linear map from the embedding, on these very records."""
    from estimator_trainer.recipes.inversion.input_fn import SPECTROGRAM_SCALE, Tracks

    def arrays(folder: Path) -> tuple[np.ndarray, np.ndarray]:
        records = Tracks(sorted(folder.iterdir()), "embedding")
        tracks = [records[index] for index in range(len(records))]
        patches = np.concatenate([track.spectrogram for track in tracks]) / SPECTROGRAM_SCALE
        return np.concatenate([x.activations for x in tracks]), patches.reshape(len(patches), -1)

    inputs, targets = arrays(test)
    return float(np.mean(np.abs(ridge(*arrays(train), inputs) - targets)))


def main() -> int:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=6, help="for both layers together")
    arguments.add_argument("--flags", default=TRAINING, help="of train, as name=value words")
    args = arguments.parse_args()
    teacher = args.data / "teachers" / "yamnet_spectra_in.tflite"
    results = {}
    with work_folder(args) as work:
        for layer, share in SHARES.items():
            train, test = work / layer / "train", work / layer / "test"
            for manifest, folder in zip(fsdd_manifests(args, work), (train, test), strict=True):
                source = {"manifest": manifest, "teacher": teacher, "layer_name": layer}
                run(invert, "prepare", output_dir=folder, **source)
            # Nothing is chosen by these figures: the last checkpoint is the one that counts.
            figures = run(
                invert,
                "train",
                layer_name=layer,
                tfrecord_path_train=train,
                tfrecord_path_val=test,
                train_log_dir=work / "runs" / layer,
                saved_model_path=work / "generators",
                embedding_generator="YAMNet",
                max_minutes=share * args.minutes,
                validation_epochs=10**6,
                **flags_of(args.flags),
            )
            results[f"{layer}_l1"] = figures["gen_l1_loss_validation"]
            results[f"{layer}_steps"] = int(figures["global_step"])
        results["ridge_l1"] = ridge_l1(work / "embedding" / "train", work / "embedding" / "test")
    print(json.dumps(results | {"train_minutes": args.minutes}))
    deep, shallow = results["embedding_l1"], results["pool1_l1"]
    return int(not (deep < 0.055 and shallow <= 0.04 and shallow < deep))


if __name__ == "__main__":
    sys.exit(main())
