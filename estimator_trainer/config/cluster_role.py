"""This process's place in a cluster, as the environment variable TF_CONFIG gives it."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, Self

from estimator_trainer.errors import UserError, did_you_mean

# "master" is the old name of a chief that also evaluates.
_CHIEFS = ("chief", "master")


@dataclasses.dataclass(frozen=True)
class ClusterRole:
    """A task and its cluster. The defaults describe a process that trains alone."""

    cluster: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    task_type: str = "worker"
    task_id: int = 0
    service: Mapping[str, Any] | None = None
    session_master: str | None = None
    eval_session_master: str = ""
    synchronous: bool = False
    model_dir: str | None = None

    @classmethod
    def from_environment(cls, *, needs_chief: bool = True) -> Self:
        """Reads and checks TF_CONFIG.

        Args:
            needs_chief: False allows a cluster with no chief, as strategies do. Worker 0 then
                does the chief's work.
        """
        try:
            settings = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
            cluster, task = {**(settings.get("cluster") or {})}, {**(settings.get("task") or {})}
            task_id = None if task.get("index") is None else int(task["index"])
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(
                f'TF_CONFIG must be a JSON object with "cluster" and "task": {error}.'
            ) from None
        service = settings.get("service")
        if service is not None and not isinstance(service, dict):
            raise TypeError(f"TF_CONFIG has the service {service!r}. Make it a JSON object.")
        if cluster:
            _check_cluster(cluster, needs_chief)
            _check_task(cluster, task.get("type"), task_id)
        elif (task.get("type", "worker"), task_id or 0) != ("worker", 0):
            raise UserError(
                f'TF_CONFIG has the task {task} and no "cluster". Add the cluster, or remove the '
                "task."
            )
        return cls(
            cluster,
            task.get("type", "worker"),
            task_id or 0,
            service,
            settings.get("session_master"),
            settings.get("eval_session_master", ""),
            bool(settings.get("synchronous")),
            settings.get("model_dir"),
        )

    @property
    def is_chief(self) -> bool:
        """Whether this is the task that initialises the model and writes the run's files."""
        if self._num_chiefs:
            return self.task_type in _CHIEFS
        return (self.task_type, self.task_id) == ("worker", 0)

    @property
    def training_cluster(self) -> Mapping[str, Any]:
        """The cluster as this task sees it. An evaluator stands outside."""
        return {} if self.task_type == "evaluator" else self.cluster

    @property
    def num_ps(self) -> int:
        return len(self.training_cluster.get("ps", ()))

    @property
    def num_workers(self) -> int:
        """The tasks that train, the chief included."""
        if self.task_type == "evaluator":
            return 0
        return self._num_chiefs + len(self.cluster.get("worker", ())) if self.cluster else 1

    @property
    def worker_index(self) -> int:
        """This task's number among those that train. The chief is 0."""
        return self._num_chiefs + self.task_id if self.task_type == "worker" else 0

    @property
    def global_id(self) -> int | None:
        """A number unique in the cluster: the chief first, other jobs by name, then the ps."""
        if self.task_type == "evaluator":
            return None
        jobs = sorted(self.cluster, key=lambda job: (job not in _CHIEFS, job == "ps", job))
        earlier_jobs = jobs[: jobs.index(self.task_type)] if jobs else []
        return sum(len(self.cluster[job]) for job in earlier_jobs) + self.task_id

    @property
    def device_filters(self) -> list[str]:
        """The jobs that this task talks to. A worker that dies must not hold up the others."""
        if self.task_type in _CHIEFS:
            return ["/job:ps", f"/job:{self.task_type}"]
        if self.task_type == "worker" and self.cluster:
            return ["/job:ps", f"/job:worker/task:{self.task_id}"]
        if self.task_type == "ps":
            return ["/job:ps", "/job:worker", "/job:chief", "/job:master"]
        return []

    @property
    def master(self) -> str:
        """The target that this task's training session connects to."""
        if self.task_type == "evaluator":
            return ""
        if self.session_master is not None:
            return self.session_master
        if sum(len(addresses) for addresses in self.cluster.values()) <= 1:
            return ""
        return f"grpc://{self.cluster[self.task_type][self.task_id]}"

    @property
    def _num_chiefs(self) -> int:
        return sum(job in self.cluster for job in _CHIEFS)


def _check_cluster(cluster: Mapping[str, Any], needs_chief: bool) -> None:
    for job, addresses in cluster.items():
        if not isinstance(addresses, list) or not all(isinstance(a, str) for a in addresses):
            raise UserError(
                f'TF_CONFIG gives the job {job!r} as {addresses!r}. Write a list of "host:port" '
                "strings."
            )
    chiefs = [job for job in _CHIEFS if job in cluster]
    if not chiefs and not needs_chief and cluster.get("worker"):
        return
    if len(chiefs) != 1 or len(cluster[chiefs[0]]) != 1:
        found = {job: cluster[job] for job in chiefs} or "none"
        raise UserError(
            'The cluster in TF_CONFIG needs exactly one "chief" or "master" address, and has '
            f"{found}."
        )


def _check_task(cluster: Mapping[str, Any], task_type: Any, task_id: int | None) -> None:
    if not isinstance(task_type, str) or task_id is None:
        raise UserError(
            f"TF_CONFIG gives this task the type {task_type!r} and the index {task_id}. In a "
            'cluster, give "task" both a "type" and an "index".'
        )
    # The evaluator has no address. A master does its work, and so leaves no room for one.
    sizes = {job: len(addresses) for job, addresses in cluster.items()}
    sizes["evaluator"] = 0 if "master" in cluster else max(task_id + 1, 1)
    if task_type not in sizes:
        raise UserError(
            f"The task type {task_type!r} is no job of the cluster in "
            f"TF_CONFIG.{did_you_mean(task_type, sizes)}"
        )
    if task_type == "evaluator" and not sizes[task_type]:
        raise UserError(
            'The "master" in TF_CONFIG evaluates for itself. Rename it "chief", or run no '
            '"evaluator" task.'
        )
    if task_id not in range(sizes[task_type]):
        raise UserError(
            f"The task index {task_id} is out of range: TF_CONFIG has {sizes[task_type]} of type "
            f"{task_type!r}, counted from 0."
        )
