"""`tf.contrib.summary`: summaries that ops write themselves, as in a TPU's `host_call`."""

from tensorflow.python.ops import summary_ops_v2

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(
    globals(),
    summary_ops_v2,
    """
    SummaryWriter all_summary_ops=all_v2_summary_ops always_record_summaries audio
    create_file_writer create_summary_file_writer=create_file_writer eval_dir flush=legacy_raw_flush
    generic graph=graph_v1 histogram image import_event initialize never_record_summaries
    record_summaries_every_n_global_steps scalar should_record_summaries
    summary_writer_initializer_op
    """,
)
