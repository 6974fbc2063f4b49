"""The `estimator-trainer` distribution. `requirements.txt` has the exact versions we test with."""

from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.install import install

TRANSCRIPTION_COMMANDS = [
    "check_data",
    "compare",
    "create_dataset",
    "create_dataset_maps",
    "create_tfrecords",
    "demo",
    "export",
    "infer",
    "render",
    "score",
    "spectrogram_json",
    "train",
    "transcribe",
]


class InstallDataBesidePackages(install):
    """Python reads `.pth` files only from the folder that holds the packages."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.install_data = self.install_lib


class WithDataWhenEditable(Distribution):
    """An editable install asks this before it copies data files, and setuptools lacks it."""

    def has_data(self) -> bool:
        return True


setup(
    name="estimator-trainer",
    version="0.2.0",
    description="tf.estimator and Onsets and Frames piano transcription on current TensorFlow",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0 AND CC-BY-SA-4.0",  # The code, and the bundled weights.
    license_files=["LICENSE", "docs/model-card.md"],
    python_requires=">=3.11",
    packages=find_packages(include=["estimator_trainer*", "transcription*"]),
    package_data={
        "": ["py.typed", "*.pyi", "*.html", "*.js", "*.css"],
        "transcription": ["bundled/*/*"],
    },
    data_files=[("", ["estimator_trainer_legacy.pth"])],
    cmdclass={"install": InstallDataBesidePackages},
    distclass=WithDataWhenEditable,
    install_requires=[
        "absl-py",
        'audioop-lts; python_version >= "3.13"',  # For note-seq's pydub.
        "av>=18.1",
        "google-crc32c",
        "keras>=3.5",
        "lazy-loader>=0.4",
        "mir_eval>=0.8",
        "note-seq>=0.0.5",
        "numpy>=2",
        "onnx>=1.16",
        "onnxruntime>=1.20",
        "pillow",
        "pretty_midi",
        "protobuf",
        "pyyaml",
        "scipy",
        "soundfile>=0.13",
        "soxr",
        "tensorboard",
        "tensorflow>=2.20",
        "tf-keras>=2.20",  # Each release asks for the TensorFlow of its own number.
        "tf-slim",
        "tqdm",
    ],
    extras_require={
        "beam": ["apache-beam"],
        "gpu": ["tensorflow[and-cuda]>=2.20"],
        "litert": ["ai-edge-litert"],
        "pinyin": ["pypinyin"],
        "redis": ["redis>=5"],
    },
    entry_points={
        "console_scripts": [
            "estimator_trainer_cluster = estimator_trainer.distributed.local_cluster:main",
            "estimator_trainer_distill = estimator_trainer.recipes.distillation.cli:main",
            "estimator_trainer_invert = estimator_trainer.recipes.inversion.cli:main",
            "estimator_trainer_legacy = estimator_trainer.legacy.launcher:main",
            "estimator_trainer_speech = estimator_trainer.recipes.speech.cli:main",
            *(
                f"onsets_frames_transcription_{name} = transcription.cli.{name}:main"
                for name in TRANSCRIPTION_COMMANDS
            ),
        ]
    },
)
