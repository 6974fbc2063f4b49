"""How each task's commands are spelt, so that one test can put the same question to all of them.

`make_released.py` runs these commands on earlier releases too.
Paths of data are relative to a release's folder in `released.tar.xz`.
"""

import contextlib
import ctypes
import dataclasses
import importlib
import logging
import os
import signal
import sys


@dataclasses.dataclass(frozen=True)
class Commands:
    """Each text is a list of words, in which {run}, {data}, {step} and the like are filled in."""

    name: str
    module: str
    train: str
    new_model: str
    follow: str
    score: str
    #: The folder, inside a run, that gets the figures of `score`.
    score_dir: str
    save_flag: str
    keep_flag: str | None
    rate_flag: str
    seed_flag: str = "--seed={}"

    def words(self, action, run, *more, data="a", step=None):
        template = getattr(self, action).split()
        return [*(word.format(run=run, data=data, step=step) for word in template), *more]

    def main(self, words):
        return main_of(self.module)(words)


def main_of(name):
    module = importlib.import_module(name)
    return getattr(module, "main", None) or module.TASK.main


#: The example of a user's task: a plain `Task`, on which the promises of every run are tested.
EXAMPLE = Commands(
    name="example",
    module="examples.own_task",
    train="train --data=table_a.csv --run_dir={run} --max_steps={step}",
    new_model="--hparams=units=16",
    follow="evaluate --data=table_{data}.csv --run_dir={run} --stop_when_trained",
    score="test --data=table_{data}.csv --run_dir={run}",
    score_dir="test",
    save_flag="--save_checkpoint_steps={}",
    keep_flag="--checkpoints_to_keep={}",
    rate_flag="--hparams=learning_rate={}",
)
_TRANSCRIPTION = Commands(
    name="onsets_frames",
    module="transcription.cli.train",
    train="--examples_path=pieces/a.tfrecord --run_dir={run} --max_steps={step}",
    new_model="--hparams=spec_n_bins=48,num_filters=[4],dropout_keep_amts=[1],fc_size=16,"
    "fc_dropout_keep_amt=1,share_conv_features=true,onset_lstm_units=0,combined_lstm_units=0,"
    "batch_size=2,learning_rate=0.02,onset_positive_weight=5,precision=float32",
    follow="--mode=eval --examples_path=pieces/{data} --run_dir={run} --stop_when_trained",
    score="--mode=test --examples_path=pieces/{data} --run_dir={run}",
    score_dir="test",
    save_flag="--save_checkpoint_steps={}",
    keep_flag="--checkpoints_to_keep={}",
    rate_flag="--hparams=learning_rate={}",
)
HARMONIC = dataclasses.replace(
    _TRANSCRIPTION,
    name="harmonic",
    new_model="--config=harmonic --hparams=channels=8,stem_channels=4,dilations=[1],batch_size=2,"
    "transform_audio=false,learning_rate=0.03",
)
TASKS = [
    _TRANSCRIPTION,
    Commands(
        name="speech",
        module="estimator_trainer.recipes.speech.cli",
        train="train --manifest=clips/a.csv --run_dir={run} --max_steps={step}",
        new_model="--hparams=encoder=deepspeech2,conv_channels=[2,2],rnn_layers=0,fc_units=[16],"
        "num_audio_features=16,batch_size=4,learning_rate=0.01,lr_policy=constant,"
        "bn_momentum=0.5,freq_masks=0,time_masks=0",
        follow="eval --manifest=clips/{data}.csv --run_dir={run} --stop_when_trained",
        score="eval --manifest=clips/{data}.csv --run_dir={run}",
        score_dir="eval",
        save_flag="--hparams=save_checkpoint_steps={}",
        keep_flag="--hparams=keep_checkpoint_max={}",
        rate_flag="--hparams=learning_rate={}",
        seed_flag="--hparams=seed={}",
    ),
    Commands(
        name="distillation",
        module="estimator_trainer.recipes.distillation.cli",
        train="train --file_pattern=targets/precomputed_frontend_and_targets/a.tfrecord "
        "--logdir={run} --training_steps={step}",
        new_model="--precomputed_frontend_and_targets --frontend_key=frontend --target_key=target "
        "--ms=debug --bd=4 --output_dimension=8 --tbs=2 --lr=0.01",
        follow="eval --file_pattern=targets/precomputed_frontend_and_targets/{data}.tfrecord "
        "--logdir={run} --stop_when_trained",
        score="eval --file_pattern=targets/precomputed_frontend_and_targets/{data}.tfrecord "
        "--logdir={run} --timeout=0",
        score_dir="eval",
        save_flag="--measurement_store_interval={}",
        keep_flag="--checkpoint_max_to_keep={}",
        rate_flag="--lr={}",
    ),
    Commands(
        name="inversion",
        module="estimator_trainer.recipes.inversion.cli",
        train="train --tfrecord_path_train=tracks/a --tfrecord_path_val=tracks/a "
        "--train_log_dir={run} --saved_model_path=generators --epochs={step}",
        new_model="--layer_name=features --adv_loss_weight=0 --generator_lr=0.01",
        follow="eval --tfrecord_path_val=tracks/{data} --train_log_dir={run} --stop_when_trained",
        score="eval --tfrecord_path_val=tracks/{data} --train_log_dir={run}",
        score_dir="eval",
        save_flag="--save_checkpoint_steps={}",
        keep_flag=None,
        rate_flag="--generator_lr={}",
    ),
]
#: It has no run in `released.tar.xz`.
NOTATION = dataclasses.replace(
    EXAMPLE,
    name="notation",
    module="transcription.cli.notation_model",
    train="train --data=tunes_a --run_dir={run} --max_steps={step}",
    new_model="--hparams=note_units=2,width=4,layers=1,units=2,head_units=4,batch_size=2",
    follow="evaluate --data=tunes_{data} --run_dir={run} --stop_when_trained",
    score="test --data=tunes_{data} --run_dir={run}",
)


def joined(*words):
    """`words` with all their `--hparams` as one, since a later flag would replace an earlier."""
    hparams = [word.partition("=")[2] for word in words if word.startswith("--hparams=")]
    others = [word for word in words if not word.startswith("--hparams=")]
    return [*others, f"--hparams={','.join(hparams)}"] if hparams else others


@contextlib.contextmanager
def when_logged(text, action):
    """Calls `action` the first time that a log line has `text`, before anyone sees that line."""
    actions = [action]

    class Trigger(logging.Handler):
        def emit(self, record):
            if text in record.getMessage() and actions:
                actions.pop()()

    logger, trigger = logging.getLogger("estimator_trainer"), Trigger()
    logger.handlers.insert(0, trigger)
    try:
        yield
    finally:
        logger.removeHandler(trigger)


def run_as_process(module, words, folder, log_file, signal_at):
    """A forked child's work: a command, held to files' permissions even if root runs the tests.

    With no `log_file`, its output goes to a pipe that nobody reads. `signal_at` is a text of the
    log and a signal that then arrives.
    """
    os.chdir(folder)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, the command would ignore it.
    if os.geteuid() == 0:
        version_3_for_this_process = (ctypes.c_uint32 * 2)(0x20080522, 0)
        no_capabilities = (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(version_3_for_this_process, no_capabilities) == 0
    if log_file:
        output = os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    else:
        reader, output = os.pipe()
        os.close(reader)
    os.dup2(output, 1)
    os.dup2(output, 2)
    text, number = signal_at or ("\0", 0)
    with when_logged(text, lambda: os.kill(os.getpid(), number)):
        sys.exit(main_of(module)(words))
