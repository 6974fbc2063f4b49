import pytest

import estimator_trainer as et
from estimator_trainer import experimental


@pytest.mark.parametrize(
    ("make_hook", "limit", "min_steps", "stops"),
    [
        (experimental.stop_if_higher_hook, 0.7, 0, True),
        (experimental.stop_if_higher_hook, 0.7, 30, False),
        (experimental.stop_if_lower_hook, 0.3, 0, True),
        (experimental.stop_if_lower_hook, 0.25, 0, False),
        (experimental.stop_if_no_increase_hook, 20, 0, True),
        (experimental.stop_if_no_increase_hook, 21, 0, False),
        (experimental.stop_if_no_decrease_hook, 30, 0, True),
        (experimental.stop_if_no_decrease_hook, 11, 20, False),
    ],
)
def test_hooks_judge_the_evaluators_summaries(counter, make_hook, limit, min_steps, stops):
    estimator = counter.make()
    for step, score in {10: 0.25, 20: 0.75, 30: 0.5, 40: 0.5}.items():
        et.summaries.write_metrics(estimator.eval_dir(), {"score": score}, step)
    hook = make_hook(estimator, "score", limit, min_steps=min_steps)
    estimator.train(counter.endless, [hook], steps=3)
    assert counter.steps()[-1] == (1 if stops else 3)


def test_a_hook_can_join_a_run_that_had_none(counter):
    estimator, answers = counter.make().train(counter.finite), iter([False, False, True])
    hook = experimental.make_early_stopping_hook(estimator, lambda: next(answers), None, 1)
    estimator.train(counter.endless, [hook], steps=99)
    assert 5 <= counter.steps()[-1] < 10


def test_a_stopped_run_can_be_resumed(counter):
    estimator = counter.make()
    for answer in True, False:
        hook = experimental.make_early_stopping_hook(estimator, lambda answer=answer: answer)
        estimator.train(counter.endless, [hook], steps=3)
    assert counter.steps() == [0, 1, 4]
