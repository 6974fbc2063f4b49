"""`estimator_trainer_cluster`: runs a command as every task of a cluster on this machine."""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

from estimator_trainer.errors import UserError
from estimator_trainer.interrupts import deferred_interrupts

_GRACE_SECS = 20.0


class LocalCluster:
    """A chief, workers, parameter servers and an evaluator, as child processes on loopback.

    Attributes:
        tasks: The processes by name: "chief", "worker0", "ps0", "evaluator".
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        workers: int = 1,
        ps: int = 1,
        evaluator: bool = True,
        synchronous: bool = False,
    ) -> None:
        counts = {"ps": ps, "chief": 1, "worker": workers}
        addresses = iter(_free_addresses(sum(counts.values())))
        cluster = {job: [next(addresses) for _ in range(n)] for job, n in counts.items() if n}
        self._command = list(command)
        self._configs: dict[str, dict[str, Any]] = {
            job if job in ("chief", "evaluator") else f"{job}{index}": {
                "cluster": cluster,
                "task": {"type": job, "index": index},
                "synchronous": synchronous,
            }
            for job, count in {**counts, "evaluator": int(evaluator)}.items()
            for index in range(count)
        }
        self._relays: list[threading.Thread] = []
        self.tasks: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        for name in self._configs:
            self.start(name)
        return self

    def __exit__(self, *_: object) -> None:
        # The chief goes first, because it needs the parameter servers to save.
        self._stop(["chief"], signal.SIGTERM)
        self._stop(list(self.tasks), signal.SIGKILL)
        for relay in self._relays:
            relay.join(1)

    def start(self, name: str) -> None:
        """Starts a task, or starts it again. Its output is passed on under its name."""
        try:
            self.tasks[name] = process = subprocess.Popen(
                self._command,
                env={
                    **os.environ,
                    "TF_CONFIG": json.dumps(self._configs[name]),
                    "no_grpc_proxy": "127.0.0.1",
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C must reach the chief before the others.
            )
        except OSError as error:
            raise UserError(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        print(f"[{name}] started as process {process.pid}", file=sys.stderr, flush=True)
        self._relays.append(threading.Thread(target=_relay, args=(name, process), daemon=True))
        self._relays[-1].start()

    def wait(self) -> int:
        """Waits for the chief and the evaluator, restarting any task that is killed.

        Returns the first failure's exit status, or 0.
        """
        with deferred_interrupts() as interrupts:
            while not interrupts:
                statuses = {name: process.poll() for name, process in self.tasks.items()}
                if statuses["chief"] == 0:
                    # A worker that is left has no one to train with, and may wait for ever.
                    self._stop([n for n in statuses if n != "evaluator"], signal.SIGKILL)
                    statuses = {"evaluator": statuses.get("evaluator", 0)}
                    if statuses["evaluator"] == 0:
                        return 0
                for name, status in statuses.items():
                    if status in (-signal.SIGKILL, 128 + signal.SIGTERM, -signal.SIGTERM):
                        self.start(name)
                    elif status:
                        print(f"[{name}] failed with status {status}", file=sys.stderr)
                        return abs(status)
                time.sleep(0.2)
        return 1

    def _stop(self, names: list[str], number: signal.Signals) -> None:
        for name in names:
            process = self.tasks.get(name)
            if process and process.poll() is None:
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.wait(_GRACE_SECS)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="estimator_trainer_cluster",
        description="Runs COMMAND as every task of a cluster on this machine, each with its own "
        "TF_CONFIG. Other machines cannot connect to the tasks.",
    )
    parser.add_argument("--workers", type=int, default=1, help="workers beside the chief (1)")
    parser.add_argument("--ps", type=int, default=1, help="parameter servers (1)")
    parser.add_argument("--no_evaluator", action="store_true", help="start no evaluator")
    parser.add_argument("--synchronous", action="store_true", help="average all workers' gradients")
    parser.add_argument("command", metavar="COMMAND", help="for example scripts/train.sh")
    parser.add_argument("arguments", metavar="ARGUMENT", nargs=argparse.REMAINDER)
    args = parser.parse_args(argv)
    try:
        if args.workers < 0 or args.ps < 1:
            raise UserError("--workers must be 0 or more, and --ps 1 or more.")
        with LocalCluster(
            [args.command, *args.arguments],
            workers=args.workers,
            ps=args.ps,
            evaluator=not args.no_evaluator,
            synchronous=args.synchronous,
        ) as cluster:
            return cluster.wait()
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]


def _relay(name: str, process: "subprocess.Popen[bytes]") -> None:
    assert process.stdout is not None
    with process.stdout:
        for line in process.stdout:
            sys.stderr.write(f"[{name}] {line.decode(errors='replace')}")


if __name__ == "__main__":
    sys.exit(main())
