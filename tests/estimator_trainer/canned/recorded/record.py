"""Records what the original does in each case: `python record.py [NAME_PART...]`.

Run it with TensorFlow 1.15.5 and with 2.15.1. Each writes a zip file beside this one, in which a
case has its checkpoint after three steps and the answers of `cases.observe`.
"""

import glob
import json
import os
import shutil
import sys
import tempfile
import traceback
import zipfile

import tensorflow as tf

import cases


def record(name, api):
    """A case's files, by name."""
    with tempfile.TemporaryDirectory() as scratch:
        first, second = os.path.join(scratch, "first"), os.path.join(scratch, "second")
        estimator, input_fn = cases.build(name, api, first)
        estimator.train(input_fn, steps=3)
        files = {}
        for path in glob.glob(estimator.latest_checkpoint() + ".[di]*"):
            with open(path, "rb") as file:
                files[os.path.basename(path)] = file.read()
        prefix = os.path.basename(estimator.latest_checkpoint())
        files["checkpoint"] = f'model_checkpoint_path: "{prefix}"\n'.encode()
        os.mkdir(second)
        for file_name, content in files.items():
            with open(os.path.join(second, file_name), "wb") as file:
                file.write(content)
        files["answers.json"] = json.dumps(cases.observe(name, api, second)).encode()
        if os.environ.get("KEEP_GRAPHS"):
            graph = os.path.join(os.environ["KEEP_GRAPHS"], name.replace("/", "_") + ".pbtxt")
            shutil.copy(os.path.join(first, "graph.pbtxt"), graph)
    return files


def main(parts):
    is_old = tf.__version__.startswith("1.")
    original = "tf115" if is_old else "tf215"
    contrib = tf.contrib.estimator if is_old else None
    api = cases.Api(tf.compat.v1.estimator, tf.estimator, contrib, tf.keras)
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), original + ".zip")
    members = {}
    if parts and os.path.exists(path):
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
    for name in cases.CASES:
        folder = name.split("/")[1]
        if name.startswith(original) and (not parts or any(part in name for part in parts)):
            try:
                files = record(name, api)
            except Exception:
                print(name, "failed:", traceback.format_exc(limit=-2))
                continue
            members.update({f"{folder}/{file}": content for file, content in files.items()})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(sys.argv[1:])
