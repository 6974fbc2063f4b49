"""Trains the speech recipe on spoken digits, and repeats OpenSeq2Seq's convergence checks.

    scripts/benchmarks/speech.sh DATA [--parts=digits,objectives,toy] [--work_dir=FOLDER]

DATA holds `fsdd` and, for the part `toy`, OpenSeq2Seq's `toy_speech`. The last line is a JSON
object, and the exit status is 1 if a target is missed.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from recipe_runs import fsdd_manifests, parser, read_rows, run, work_folder

import estimator_trainer as et
from estimator_trainer.recipes.speech.cli import main as speech
from estimator_trainer.recipes.speech.error_rates import count_errors, edit_distance

Result = dict[str, float | bool]


def digits(args: argparse.Namespace, work: Path) -> dict[str, Result]:
    train, test = fsdd_manifests(args, work)
    model = {"run_dir": work / "digits"}
    run(speech, "train", manifest=train, max_minutes=args.minutes, hparams=args.hparams, **model)
    figures = run(speech, "eval", manifest=test, **model)
    references, predictions = transcribe(test, work / "digits")
    wer = count_errors(references, predictions).wer
    passed = wer <= 0.05 and abs(wer - figures["wer"]) < 1e-6
    steps = figures["global_step"]
    return {"digits": {"wer": wer, "cer": figures["cer"], "steps": steps, "passed": passed}}


def objectives(args: argparse.Namespace, work: Path) -> dict[str, Result]:
    train, test = fsdd_manifests(args, work)
    results = {}
    for objective in "las", "transducer", "multitask":
        folder, hparams = work / objective, f"objective={objective},save_summaries_steps=10"
        run(speech, "train", manifest=train, run_dir=folder, max_steps=600, hparams=hparams)
        wer = run(speech, "eval", manifest=test, run_dir=folder)["wer"]
        summaries = et.summaries.read_metrics(str(folder / "train")).values()
        first, *_, last = (values["loss"] for values in summaries if "loss" in values)
        passed = last <= first / 2 and wer < 1
        results[objective] = {"first_loss": first, "last_loss": last, "wer": wer, "passed": passed}
    return results


def toy(args: argparse.Namespace, work: Path) -> dict[str, Result]:
    """As in OpenSeq2Seq, these train and score on the same ten rows: they test memorising."""
    manifest = args.data / "toy_speech" / "toy_data.csv"
    if not manifest.is_file():
        print(f"Skipping the part toy: there is no {manifest}.", file=sys.stderr)
        return {}
    results: dict[str, Result] = {}

    def trained(name: str, hparams: str, **flags: object) -> Result:
        data = {"manifest": manifest, "run_dir": work / name}
        vocabulary = manifest.with_name("vocab.txt")
        run(
            speech,
            "train",
            config="openseq2seq",
            vocab_file=vocabulary,
            hparams=hparams,
            **data,
            **flags,
        )
        figures = run(speech, "eval", **data)
        loss = training_loss(manifest, work / name)
        results[name] = {"train_loss": loss, "eval_loss": figures["loss"], "wer": figures["wer"]}
        print(name, results[name], file=sys.stderr)
        return results[name]

    def converges(name: str, hparams: str, **flags: object) -> None:
        x = trained(name, hparams, **flags)
        x["passed"] = x["train_loss"] < 5 and x["eval_loss"] < 200 and x["wer"] < 0.1

    converges("converges_float32", "dtype=float32")
    converges("converges_mixed", "dtype=mixed")
    for dtype in "float32", "float16", "mixed":
        x = trained(f"regularized_{dtype}", f"dtype={dtype},regularizer_scale=1e4,num_epochs=60")
        x["passed"] = min(x["train_loss"], x["eval_loss"]) >= 400 and x["wer"] >= 0.9

    # The rate's schedule ignores the length of the run, so the first 111 epochs need no repeat.
    shutil.copytree(work / "converges_float32", work / "inference")
    x = trained("inference", "num_epochs=200")
    pairs = [transcribe(manifest, work / "inference", f"batch_size=4,num_gpus={n}") for n in (1, 2)]
    x["most_edits"] = max(max(map(edit_distance, *pair)) for pair in pairs)
    x["passed"] = x["most_edits"] < 5

    x = trained("accumulated", "iter_size=5,batch_size=2,num_epochs=200,save_summaries_steps=50")
    x["passed"] = x["train_loss"] < 10 and x["eval_loss"] < 30 and x["wer"] < 0.2
    converges("fine_tuned", "learning_rate=1e-4", load_model=work / "converges_float32")
    return results


def transcribe(manifest: Path, folder: Path, hparams: str = "") -> tuple[list[str], list[str]]:
    """References and predictions, after checking that the rows match one by one."""
    output = folder / "transcripts.csv"
    run(speech, "infer", manifest=manifest, run_dir=folder, output=output, hparams=hparams)
    given, written = read_rows(manifest), read_rows(output)
    if [row["wav_filename"] for row in given] != [row["wav_filename"] for row in written]:
        sys.exit(f"{output} does not have the rows of {manifest}.")
    return [row["transcript"] for row in given], [row["predicted_transcript"] for row in written]


def training_loss(manifest: Path, folder: Path) -> float:
    """The last checkpoint's loss with dropout and batch statistics, less the regulariser."""
    import tensorflow.compat.v1 as tf

    from estimator_trainer.recipes.manifests import read_manifest
    from estimator_trainer.recipes.speech.corpus import SpeechCorpus, measure
    from estimator_trainer.recipes.speech.input_fn import ordered_input_fn
    from estimator_trainer.recipes.speech.network import network
    from estimator_trainer.recipes.speech.recognizer import Recognizer

    model = Recognizer.of_record(et.RunRecord.load(folder / "train"))

    def model_fn(features: dict[str, tf.Tensor], mode: str) -> et.EstimatorSpec:
        losses = network(features, model, et.ModeKeys.TRAIN).losses["ctc_loss"]
        return et.EstimatorSpec(mode, loss=tf.reduce_mean(losses))

    input_fn = ordered_input_fn(SpeechCorpus(measure(read_manifest(manifest)), model))
    return float(et.Estimator(model_fn, folder / "train").evaluate(input_fn)["loss"])


def main() -> int:
    parts = {part.__name__: part for part in (digits, objectives, toy)}
    flags = parser(__doc__)
    flags.add_argument("--parts", default=",".join(parts))
    flags.add_argument("--minutes", type=float, default=10, help="of the part digits")
    flags.add_argument("--hparams", default="", help="of the part digits")
    args = flags.parse_args()
    results: dict[str, Result] = {}
    with work_folder(args) as work:
        for name in args.parts.split(","):
            results |= parts[name](args, work)
    print(json.dumps(results))
    return int(not all(result["passed"] for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
