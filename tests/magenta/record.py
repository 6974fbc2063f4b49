"""Records what Magenta's own code gives on synthetic clips, for `test_magenta.py`.

Run it once for each config, in an environment with that release of `magenta` from PyPI:

    onsets_frames_paper   0.3.19  Python 2.7, tensorflow 1.12.0, librosa 0.6.2, mir_eval 0.5,
    onsets_frames_2018    0.4.0       pretty_midi 0.2.8, numpy 1.16.6, numba 0.43.1, resampy 0.2.1
    onsets_frames_2019    1.0.1
    onsets_frames, drums  2.1.4   Python 3.8, tensorflow-cpu 2.9.1, librosa 0.7.2, mir_eval 0.7,
                                      note-seq 0.0.3, numpy 1.21.6, numba 0.49.1, imageio 2.20.0

    python record.py CONFIG answers
    tar -C answers --sort=name --owner=0 --group=0 -cJf answers.tar.xz .

Magenta runs its own commands, with these changes from outside:

- The releases of 2018 hard-code their layers' widths, which are narrowed here.
- Their test mode crashes unless it is given a `master` and no images.
- The recorded training step has no dropout and no shuffling.

Only `onsets_frames` has that step. The older releases' test mode gives their losses, and Magenta
cannot train `drums` on that TensorFlow.
"""

from __future__ import division, print_function

import functools
import glob
import importlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile

import numpy as np
import pretty_midi
import scipy.io.wavfile
import tensorflow

CONFIG, OUTPUT = sys.argv[1], os.path.abspath(sys.argv[2])
FOLDER = os.path.join(OUTPUT, CONFIG)
IS_2018 = CONFIG in ("onsets_frames_paper", "onsets_frames_2018")
IS_MAGENTA_2 = CONFIG in ("onsets_frames", "drums")
RATE = 44100 if CONFIG == "drums" else 16000
tf = tensorflow.compat.v1 if IS_MAGENTA_2 else tensorflow

# Samples, notes as (onset, offset, pitch, velocity), and the pedal as (time, value).
PIANO_CLIPS = {
    # A key struck again under the pedal, half pedal, and a pedal that is still down at the end.
    "pedal": (
        41777,
        [(0.1, 0.3, 60, 90), (0.45, 0.6, 64, 50), (0.8, 0.95, 60, 70), (1.3, 1.5, 67, 110),
         (1.3, 1.75, 36, 80), (1.9, 2.05, 64, 35), (2.2, 2.35, 76, 100)],
        [(0.2, 127), (1.1, 0), (1.4, 64), (1.65, 63), (2.0, 90)],
    ),
    # A whole number of hops, a note shorter than a frame, and one below MIDI 42.
    "short": (
        48 * 512,
        [(0.064, 0.5, 36, 100), (0.3, 0.32, 76, 60), (0.6, 0.9, 67, 75), (0.9, 1.3, 67, 45),
         (1.0, 1.4, 60, 85)],
        [],
    ),
}  # fmt: skip
# The same tones on keys of a drum kit, two of which the drum map merges.
DRUM_CLIPS = {
    "kit": (
        44100,
        [(0.05, 0.15, 36, 110), (0.25, 0.3, 42, 60), (0.45, 0.55, 38, 90), (0.65, 0.7, 46, 75),
         (0.8, 0.9, 36, 50)],
        [],
    ),
}  # fmt: skip
CLIPS = DRUM_CLIPS if CONFIG == "drums" else PIANO_CLIPS
CLIP_FOLDER = os.path.join(OUTPUT, "kit" if CONFIG == "drums" else "piano")

SIZES = "onset_lstm_units=6,combined_lstm_units=8"
if not IS_2018:
    SIZES += ",num_filters=[2,2,3],fc_size=10,offset_lstm_units=3,transform_audio=false"
if CONFIG == "onsets_frames_2019":
    SIZES += ",use_cudnn=false"
NARROWER = {32: 2, 48: 2, 64: 3, 96: 3, 512: 10, 768: 10}
STEP_HPARAMS = "batch_size=2,clip_norm=0.05"  # Small enough for clipping to act.
LABEL_VARIANTS = ["onset_mode=window", "onset_length=100", "onset_delay=40"]
LABEL_VARIANTS += ["min_frame_occupancy_for_label=0.6"]
EVERY_NTH_FRAME = 4


def magenta(name):
    return importlib.import_module("magenta.models.onsets_frames_transcription." + name)


def write_clip(name, length, notes, pedal):
    """Decaying, slightly inharmonic partials over a little noise, and their MIDI file."""
    random = np.random.RandomState(length)
    samples = random.normal(0, 1e-4, length)
    piano = pretty_midi.Instrument(0)
    for onset, offset, pitch, velocity in notes:
        piano.notes.append(pretty_midi.Note(velocity, pitch, onset, offset))
        held = [value for time, value in pedal if time <= offset][-1:] >= [64]
        lifts = [time for time, value in pedal if time > offset and value < 64]
        end = min(lifts + [length / RATE]) if held else offset
        time = np.arange(length - int(onset * RATE)) / RATE
        envelope = velocity / 1000 * np.exp(-2 * time - 40 * np.maximum(time - end + onset, 0))
        for partial in range(1, 7):
            hertz = pretty_midi.note_number_to_hz(pitch) * partial * (1 + 2e-4 * partial**2)
            wave = np.sin(2 * np.pi * (hertz * time + random.rand()))
            samples[-len(time) :] += envelope * wave / partial
    piano.control_changes = [pretty_midi.ControlChange(64, value, time) for time, value in pedal]
    midi = pretty_midi.PrettyMIDI(resolution=500)
    midi.instruments.append(piano)
    path = os.path.join(CLIP_FOLDER, name)
    midi.write(path + ".mid")
    scipy.io.wavfile.write(path + ".wav", RATE, np.round(samples * 32767).astype(np.int16))


def narrow_the_layers():
    slim = magenta("model").slim

    def narrowed(layer):
        def call(inputs, width, *args, **kwargs):
            return layer(inputs, NARROWER.get(width, width), *args, **kwargs)

        return slim.add_arg_scope(call)

    slim.conv2d, slim.fully_connected = narrowed(slim.conv2d), narrowed(slim.fully_connected)


def mend_the_test_mode():
    model = magenta("model")
    evaluation, get_model = model.slim.evaluation, model.get_model
    evaluation.evaluate_once = functools.partial(evaluation.evaluate_once, master="")
    model.get_model = lambda *args, **kwargs: get_model(*args, **kwargs)[:-1] + ({},)


def remove_the_randomness():
    model = magenta("model")
    model.slim.dropout = model.slim.add_arg_scope(lambda inputs, *args, **kwargs: inputs)
    for kind in tf.data.Dataset.__mro__[:2]:
        kind.shuffle = lambda dataset, *args, **kwargs: dataset


def in_a_child(work, *args):
    """Each command defines global flags, and a forked process can't use its parent's sessions."""
    child = multiprocessing.Process(target=work, args=args)
    child.start()
    child.join()
    assert child.exitcode == 0, args


def command(name, arguments, prepare=None):
    """Runs one of Magenta's commands, and returns what it printed."""

    def work():
        if prepare:
            prepare()
        sys.argv = [name] + arguments
        with open("printed.txt", "w") as sys.stdout:
            try:
                magenta("onsets_frames_transcription_" + name).console_entry_point()
            except SystemExit as end:
                assert not end.code
        sys.stdout = sys.__stdout__

    in_a_child(work)
    with open("printed.txt") as printed:
        return printed.read()


def default_hparams():
    if IS_MAGENTA_2:
        hparams = magenta("configs").CONFIG_MAP[CONFIG].hparams
        return type(hparams)(**hparams.values())
    values = magenta("constants").DEFAULT_HPARAMS.values()
    values.update(magenta("model").get_default_hparams().values())
    return tf.contrib.training.HParams(**values)


def examples(hparams, batch_size=1):
    """A batch of the records as the original's model takes it, and its arrays by our names."""
    provide, path = magenta("data").provide_batch, os.path.join(FOLDER, "examples.tfrecord")
    hparams.batch_size = hparams.eval_batch_size = batch_size
    if IS_MAGENTA_2:
        dataset = provide(path, True, hparams, False, False, 0).cache().repeat()
        batch = tf.data.make_one_shot_iterator(dataset).get_next()
        fields = dict(batch[0]._asdict(), **batch[1]._asdict())
    else:
        batch = fields = provide(batch_size, path, hparams, is_training=False)[0]
    names = {"frames": "labels", "weights": "label_weights"}
    kept = ["spec", "frames", "onsets", "offsets", "velocities", "weights"]
    return batch, {name: fields[names.get(name, name)] for name in kept}


def network(batch, hparams):
    """The original's outputs in inference mode."""
    if IS_MAGENTA_2:
        model_fn = magenta("configs").CONFIG_MAP[CONFIG].model_fn
        found = model_fn(batch[0], batch[1], "infer", hparams, None).predictions
        wanted = ["onset_probs", "velocity_values"] + ["frame_probs"] * (CONFIG != "drums")
        return {name: found[name] for name in wanted}
    magenta("model").get_model(batch, hparams, is_training=False)
    tensors = {
        "onset_probs": "onsets/onset_probs/Sigmoid:0",
        "frame_probs": "frame/frame_probs/Sigmoid:0",
        "velocity_values": "velocity/onset_velocities/BiasAdd:0",
    }
    if not IS_2018:
        tensors["offset_probs"] = "offsets/offset_probs/Sigmoid:0"
    return {key: tf.get_default_graph().get_tensor_by_name(name) for key, name in tensors.items()}


def seeded(name, shape, random):
    if name.endswith("moving_variance"):
        is_first = ("conv1" if CONFIG == "onsets_frames_paper" else "conv0") in name
        return random.uniform(0.5, 2, shape) * (900 if is_first else 1)
    if len(shape) > 1:
        return random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
    return random.normal(0, 0.1, shape) + (-3 if shape == [88] and "veloc" not in name else 0.2)


def fitted_weights():
    """Seeded weights, fitted until they find most notes: a network that finds none tests little."""
    hparams = default_hparams().parse(SIZES)
    with tf.Graph().as_default(), tf.Session() as session:
        batch, arrays = examples(hparams)
        outputs = network(batch, hparams)
        variables = sorted(tf.global_variables(), key=lambda variable: variable.op.name)
        errors = outputs["velocity_values"] - arrays["velocities"]
        loss = tf.reduce_mean(arrays["onsets"] * errors**2) * 10
        for output, label, weight in ("onset_probs", "onsets", 8), ("frame_probs", "frames", 2):
            if output in outputs:
                weights = 1 + (weight - 1) * arrays[label]
                loss += tf.losses.log_loss(arrays[label], outputs[output], weights)
        step = tf.train.AdamOptimizer(0.01).minimize(loss)
        session.run(tf.global_variables_initializer())
        random = np.random.RandomState(0)
        for variable in variables:
            variable.load(seeded(variable.op.name, variable.shape.as_list(), random))
        inputs = tf.nest.flatten(batch) if IS_MAGENTA_2 else list(batch.values())
        inputs = [tensor for tensor in inputs if isinstance(tensor, tf.Tensor)]
        feeds = [dict(zip(inputs, session.run(inputs))) for _ in CLIPS]
        for index in range(400):
            session.run(step, feeds[index % len(feeds)])
        # Coarse values compress well.
        return {v.op.name: np.round(session.run(v) * 64) / 64 for v in variables}


def write_checkpoint(arrays, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        saver = tf.train.Saver({name: tf.Variable(array) for name, array in arrays.items()})
        session.run(tf.global_variables_initializer())
        os.makedirs(folder)
        saver.save(session, folder + "/model.ckpt-1", write_meta_graph=False, write_state=False)
    with open(folder + "/checkpoint", "w") as state:
        state.write('model_checkpoint_path: "model.ckpt-1"\n')


def read_checkpoint(folder):
    reader = tf.train.NewCheckpointReader(tf.train.latest_checkpoint(folder))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def write_the_start():
    """The variables of the original's first checkpoint, with the fitted weights in them."""
    arrays = read_checkpoint("fresh/train") if CONFIG != "drums" else {"global_step": np.int64(1)}
    for name, array in arrays.items():
        # With a second moment already there, Adam's next update is in proportion to the gradient.
        if name.endswith(("/Adam", "/Adam_1")):
            arrays[name] = np.full_like(array, 2**-20 if name.endswith("_1") else 0)
    arrays.update(fitted_weights())
    write_checkpoint(arrays, FOLDER + "/train")


def write_arrays():
    saved = {}
    for overrides in [""] + LABEL_VARIANTS:
        hparams = default_hparams().parse(SIZES).parse(overrides)
        with tf.Graph().as_default(), tf.Session() as session:
            batch, tensors = examples(hparams)
            if overrides:
                del tensors["spec"]
            else:
                tensors.update(network(batch, hparams))
                tf.train.Saver().restore(session, FOLDER + "/train/model.ckpt-1")
            for clip in sorted(CLIPS):
                for name, array in session.run(tensors).items():
                    array = array.reshape(array.shape[1:3])
                    if name == "spec" or name.endswith(("_probs", "_values")):
                        # Counted from the end, where padding shows, and rounded to save space.
                        unit = 2.0 ** (-12 if name == "spec" else -18)
                        array = np.round(array[::-EVERY_NTH_FRAME] / unit) * unit
                    saved["/".join([overrides or "default", clip, name])] = array
    np.savez(FOLDER + "/arrays.npz", **saved)


def summaries(folder):
    files = sorted(glob.glob(folder + "/events.*"))
    events = [event for file in files for event in tf.train.summary_iterator(file)]
    return {value.tag: value for event in events for value in event.summary.value}


def scalars(folder):
    found = summaries(folder).items()
    return {tag: value.simple_value for tag, value in found if value.HasField("simple_value")}


def run_flag(run):
    if IS_MAGENTA_2:
        return ["--config=" + CONFIG, "--model_dir=" + run + "/train"]
    return ["--run_dir=" + run]


def record_a_step(data):
    shutil.copytree(FOLDER + "/train", "step/train")
    flags = [data, "--hparams={},{}".format(SIZES, STEP_HPARAMS), "--num_steps=2"]
    command("train", flags + run_flag("step"), remove_the_randomness)
    before, after = read_checkpoint(FOLDER + "/train"), read_checkpoint("step/train")
    changes = {name: np.ravel(after[name] - before[name]) for name in after}
    return {
        "hparams": STEP_HPARAMS,
        "shapes": {name: np.shape(array) for name, array in after.items()},
        "change_norms": {name: float(np.linalg.norm(c)) for name, c in changes.items()},
        "change_sums": {name: float(np.sum(c)) for name, c in changes.items()},
        "scalars": {k: v for k, v in scalars("step/train").items() if not k.endswith("/sec")},
        "tags": sorted(tag for tag in summaries("step/train") if not tag.endswith("/sec")),
    }


def main():
    if IS_MAGENTA_2:
        tf.disable_v2_behavior()
    if IS_2018:
        narrow_the_layers()
    answers = {"defaults": default_hparams().values()}
    os.makedirs(FOLDER)
    os.chdir(tempfile.mkdtemp())
    if not os.path.isdir(CLIP_FOLDER):
        os.makedirs(CLIP_FOLDER)
        for name, clip in CLIPS.items():
            write_clip(name, *clip)

    # The command lists MAPS's two test pianos in turn, so a clip in each fixes their order.
    for name, piano in zip(sorted(CLIPS), ["ENSTDkCl", "ENSTDkAm"]):
        os.makedirs("MAPS/{}/MUS".format(piano))
        for ending in ".wav", ".mid":
            target = "MAPS/{0}/MUS/MAPS_MUS-{1}_{0}{2}".format(piano, name, ending)
            shutil.copy(os.path.join(CLIP_FOLDER, name + ending), target)
    create = "create_dataset" if IS_2018 else "create_dataset_maps"
    command(create, ["--input_dir=MAPS", "--sample_rate={}".format(RATE)])
    shutil.copy("maps_config2_test.tfrecord", FOLDER + "/examples.tfrecord")

    data, sizes = "--examples_path=" + FOLDER + "/examples.tfrecord", "--hparams=" + SIZES
    if CONFIG != "drums":
        command("train", [data, sizes + ",batch_size=2", "--num_steps=1"] + run_flag("fresh"))
    in_a_child(write_the_start)
    in_a_child(write_arrays)
    if CONFIG == "onsets_frames":
        answers["step"] = record_a_step(data)

    shutil.copytree(FOLDER + "/train", "run/train")
    if IS_MAGENTA_2:
        flags = [data, sizes, "--output_dir=infer", "--preprocess_examples"]
        command("infer", flags + run_flag("run"))
        final = [item for item in scalars("infer").items() if item[0].startswith("final/")]
        answers["figures"] = {tag[len("final/") :]: value for tag, value in final}
    else:
        flags = [data, sizes + ",batch_size=1", "--mode=test"] + run_flag("run")
        printed = command("train", flags, mend_the_test_mode if IS_2018 else None)
        lines = [line.split(": ") for line in printed.splitlines()]
        answers["figures"] = {name: float(value) for name, value in lines}

    for name in CLIPS:
        shutil.copy(os.path.join(CLIP_FOLDER, name + ".wav"), ".")
    model = run_flag("run") if IS_MAGENTA_2 else ["--acoustic_run_dir=run"]
    command("transcribe", model + [sizes] + [name + ".wav" for name in CLIPS])
    for name in CLIPS:
        shutil.copy(name + ".wav.midi", FOLDER)

    with open(FOLDER + "/answers.json", "w") as file:
        json.dump(answers, file, indent=1, sort_keys=True)
    shutil.rmtree(os.getcwd())


if __name__ == "__main__":
    main()
