import tensorflow.compat.v1 as tf

import estimator_trainer as et


def losses(folder):
    return {step: x["loss"] for step, x in et.summaries.read_metrics(folder).items()}


def test_evaluation_keeps_its_rhythm_between_saves_and_across_a_resume(counter):
    estimator = counter.make(save_checkpoints_steps=100)
    for end in 4, 10:
        hook = et.EvaluateEvery(3, estimator, counter.finite)
        estimator.train(counter.endless, [hook], max_steps=end)
    assert losses(estimator.eval_dir()) == {3: 3, 6: 6, 9: 9}
    assert counter.steps() == [0, 4, 10]


def test_the_in_memory_evaluator_also_scores_the_start_and_the_end(counter):
    estimator = counter.make()
    hook = et.experimental.InMemoryEvaluatorHook(
        estimator, counter.finite, name="x", every_n_iter=2
    )
    estimator.train(counter.endless, [hook], max_steps=5)
    assert losses(estimator.eval_dir("x")) == {0: 0, 2: 2, 4: 4, 5: 5}


def test_a_report_gets_the_values_of_its_own_step(counter, tmp_path):
    reports = []

    def model_fn(features, mode):
        hook = et.ReportEvery(2, features, lambda *report: reports.append(report))
        return counter.model_fn(features, mode)._replace(training_hooks=[hook])

    et.Estimator(model_fn, tmp_path).train(
        lambda: tf.data.Dataset.from_tensor_slices([5.0, 6, 7, 8])
    )
    assert reports == [(2, 6), (4, 8)]
