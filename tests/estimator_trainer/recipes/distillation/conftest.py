import pytest

from estimator_trainer.cli.flags import Flags
from estimator_trainer.recipes.distillation import settings


@pytest.fixture
def settings_of():
    """The settings that some of `train`'s flags stand for."""

    def read(words):
        flags = Flags("test", "")
        settings.add_student_flags(flags)
        settings.add_training_flags(flags)
        if "--file_pattern" in words:
            settings.add_input_flags(flags)
        return settings.read_settings(flags.parse(words.split()), None)

    return read
