"""Opening a session on a built model: restored, initialised, or joined to a chief's."""

import os
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from estimator_trainer.checkpoints.errors import CheckpointMismatchError
from estimator_trainer.checkpoints.files import find_checkpoint, latest_checkpoint
from estimator_trainer.checkpoints.restore import Restorer
from estimator_trainer.checkpoints.warm_start import warm_start
from estimator_trainer.graph.keras_state import USE_TF_KERAS, keras_3_variables
from estimator_trainer.graph.model import ModelDefinition
from estimator_trainer.logs import logger
from estimator_trainer.run_config import default_session_config

__all__ = ["RestoringSessionCreator", "chosen_checkpoint", "has_own_saver"]


class RestoringSessionCreator(tf.train.SessionCreator):
    """Opens sessions on the default graph. Build it after the model and before any Saver of ours.

    Attributes:
        checkpoint: Gives the checkpoint to restore, or None to initialise. It is asked for each
            session, because a cluster that lost a server must go back to the latest.
    """

    def __init__(
        self,
        model: ModelDefinition,
        scaffold: tf.train.Scaffold,
        checkpoint: Callable[[], str | None],
        *,
        master: str = "",
        wait_for_chief: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self._model = model
        self._scaffold = scaffold
        self._master = master
        self._wait_for_chief = wait_for_chief
        self._own_saver = has_own_saver(scaffold)
        self._config = tf.ConfigProto()
        self._config.CopyFrom(model.config.session_config or default_session_config())
        if master and not self._config.device_filters:
            self._config.device_filters.extend(model.config.role.device_filters)
        if model.warm_start and not wait_for_chief and not checkpoint():
            warm_start(model.warm_start, model.aliases)

    def create_session(self) -> tf.Session:
        try:
            return self._open()
        except CheckpointMismatchError as error:
            if keras_3_variables():
                advice = "If Keras 2 wrote it, it names its variables otherwise than Keras 3."
                error.args = (f"{error} {advice} {USE_TF_KERAS}",)
            raise

    def _open(self) -> tf.Session:
        scaffold = self._scaffold
        if not tf.get_default_graph().finalized or scaffold.saver is None:
            scaffold.finalize()
        manager = tf.train.SessionManager(
            local_init_op=scaffold.local_init_op,
            local_init_feed_dict=scaffold.local_init_feed_dict,
            ready_op=scaffold.ready_op,
            ready_for_local_init_op=scaffold.ready_for_local_init_op,
            recovery_wait_secs=1,
        )
        if self._wait_for_chief:
            timeout_secs = self._model.config.session_creation_timeout_secs
            return manager.wait_for_session(self._master, self._config, timeout_secs)
        return manager.prepare_session(
            self._master,
            init_op=scaffold.init_op,
            saver=Restorer(scaffold.saver, self._model.aliases, is_own=self._own_saver),
            checkpoint_filename_with_path=self.checkpoint(),
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


def has_own_saver(scaffold: tf.train.Scaffold) -> bool:
    """Whether the model in the default graph brings a Saver."""
    return bool(scaffold.saver or tf.get_collection(tf.GraphKeys.SAVERS))


def chosen_checkpoint(
    model: ModelDefinition, path: str | os.PathLike[str] | None, job: str
) -> str | None:
    """The checkpoint at `path`, or else the run's latest. As in tf.estimator, there may be none."""
    checkpoint = find_checkpoint(path) if path else latest_checkpoint(model.config.model_dir)
    if not checkpoint:
        logger().warning(
            "model_dir %s has no checkpoint, so %s uses the initial weights. Train first, or "
            "pass checkpoint_path.",
            model.config.model_dir,
            job,
        )
    return checkpoint
