import pytest

from estimator_trainer import UserError

LIVE = "--file_pattern=x --samples_key=s --teacher_model_hub=t --output_key=k"
STORED = "--file_pattern=x --samples_key=s --target_key=t --precomputed_targets"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (f"--bd=8 {LIVE} --target_key=t", "can't be used with --target_key"),
        (f"--bd=8 {STORED} --teacher_model_hub=t", "can't be used with --teacher_model_hub"),
        (f"--bd=8 {STORED} --output_key=k", "can't be used with --output_key"),
        (f"--bd=8 {STORED} --precomputed_frontend_and_targets", "with --precomputed_targets"),
        ("--bd=8 --file_pattern=x", "needs --teacher_model_hub and --output_key and --samples_key"),
        ("--bd=8 --file_pattern=x --precomputed_frontend_and_targets", "needs --frontend_key"),
        ("--bd=8 --qat --cop", "exclude each other"),
        ("--bd=0 --cop", "acts on the bottleneck"),
        ("--bd=8 --comp_begin_step=5 --comp_end_step=5", "come after"),
        ("--bd=8 --tr", "needs --model_type"),
        ("--bd=8 --mt=efficientnetb0", "is FRILL's"),
        ("--bd=8 --al=0", "above 0"),
        ("--mt=mobilenet_small_1.0_maybe", "is unknown"),
        ("--mt=efficientnetb8", "is unknown"),
        ("", "Give --bottleneck_dimension"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(settings_of, words, problem):
    with pytest.raises(UserError, match=problem):
        settings_of(f"--output_dimension=4 {words}")
