"""`estimator-trainer-skinny`: the same packages, with only the libraries that transcribing needs.

An extra can add to a distribution's dependencies but not take any away, so this is a second one.
"""

from setuptools import find_packages, setup

setup(
    name="estimator-trainer-skinny",
    version="0.2.0",
    description="Audio to MIDI with estimator-trainer's bundled models, without TensorFlow",
    license="Apache-2.0 AND CC-BY-SA-4.0",  # The code, and the bundled weights.
    license_files=["LICENSE", "model-card.md"],
    python_requires=">=3.11",
    packages=find_packages("..", include=["estimator_trainer*", "transcription*"]),
    package_dir={"estimator_trainer": "../estimator_trainer", "transcription": "../transcription"},
    package_data={
        "": ["py.typed", "*.pyi", "*.html", "*.js", "*.css"],
        "transcription": ["bundled/*/*"],
    },
    install_requires=[
        "absl-py",
        "av>=18.1",
        "google-crc32c",
        "lazy-loader>=0.4",
        "numpy>=2",
        "onnx>=1.16",
        "onnxruntime>=1.20",
        "pillow",
        "pretty_midi",
        "protobuf",
        "pyyaml",
        "soundfile>=0.13",
        "soxr",
        "tqdm",
    ],
    entry_points={
        "console_scripts": [
            "onsets_frames_transcription_transcribe = transcription.cli.transcribe:main"
        ]
    },
)
