"""Choosing, by timing real steps, whether a step runs in TensorFlow's thread pool or the caller's.

Handing a short step to the pool, and its ops from thread to thread, can take longer than the ops.
The same kernels run either way, so the choice changes no number.
"""

import ctypes
import platform
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

# Steps that take longer than this gain nothing, and a trial would cost them time.
_SHORT_SECS = 0.02
_FIRST_TRIAL_STEP, _TRIAL_PAIRS = 3, 6
# Trials are repeated ever more rarely, in case the machine's load misled one.
_TRIAL_SPACING = 4
_LEAST_GAIN, _CLEAR_LOSS = 0.95, 1.3

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_STATEFUL_CALLS = {"StatefulPartitionedCall", "While", "If", "Case"}
# Where glibc's fenv_t has the SSE control register, and that register's bits for denormals.
_MXCSR, _FLUSH_DENORMALS = 7, 0x8040
_Environment = ctypes.c_uint32 * 8
_IS_SUPPORTED = platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc"
_libm: Any = ctypes.PyDLL("libm.so.6") if _IS_SUPPORTED else None


class Schedule:
    """Where one kind of step runs.

    Args:
        ops: What the step fetches.
        is_free: Whether the program has left the choice to us.
        shares_functions: Whether a function's kernels are the same ones either way. If not, each
            way would have its own copy of the random streams in it.
    """

    def __init__(
        self, ops: Iterable[tf.Operation], is_free: bool, *, shares_functions: bool = True
    ) -> None:
        self._needs_pool = _PYTHON_OPS if shares_functions else _PYTHON_OPS | _STATEFUL_CALLS
        self._ops = list(ops)
        self._is_free = is_free and _IS_SUPPORTED
        self._reads_iterator: bool | None = None
        self._in_caller = False
        self._steps = 0
        self._next_trial = _FIRST_TRIAL_STEP
        self._trial: dict[bool, list[float]] | None = None

    def run(self, step: Callable[[bool], Any], is_repeat: bool) -> Any:
        """Calls `step` once, with whether it is to run in the calling thread.

        Args:
            step: Runs the step.
            is_repeat: Whether the session's last step was of this kind.
        """
        # Another step may have restarted the iterator. The first read after that starts tf.data's
        # threads, which keep that read's pool, and would have no parallelism without one.
        if not self._is_free or (self._reads_iterator and not is_repeat):
            return step(False)
        trial = self._trial
        in_caller = self._in_caller if trial is None else len(trial[True]) < len(trial[False])
        start = time.perf_counter()
        result = _flushing_denormals(step) if in_caller else step(False)
        secs = time.perf_counter() - start
        self._steps += 1
        if trial is not None:
            trial[in_caller].append(secs)
            self._judge(trial)
        elif self._steps >= self._next_trial and (in_caller or secs < _SHORT_SECS):
            self._start_trial()
        return result

    def _start_trial(self) -> None:
        if self._reads_iterator is None:
            kinds = _kinds_needed(self._ops)
            self._reads_iterator = any(kind.startswith("IteratorGetNext") for kind in kinds)
            # A program's Python may rely on having a thread of its own.
            self._is_free = kinds.isdisjoint(self._needs_pool)
        self._trial = {False: [], True: []}

    def _judge(self, trial: dict[bool, list[float]]) -> None:
        pairs = min(map(len, trial.values()))
        if pairs < 2:
            return
        if pairs >= _TRIAL_PAIRS or min(trial[True]) > _CLEAR_LOSS * min(trial[False]):
            pool, caller = (statistics.median(trial[side]) for side in (False, True))
            self._in_caller = pairs >= _TRIAL_PAIRS and caller < _LEAST_GAIN * pool
            self._trial, self._next_trial = None, _TRIAL_SPACING * (self._steps + _TRIAL_PAIRS)


def _kinds_needed(ops: list[tf.Operation]) -> set[str]:
    """The types of `ops`, and of all that they depend on."""
    seen, waiting = set(ops), list(ops)
    while waiting:
        op = waiting.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= new
        waiting.extend(new)
    return {op.type for op in seen}


def _flushing_denormals(step: Callable[[bool], Any]) -> Any:
    """TensorFlow's threads round denormal numbers to zero, so the caller's must for this step."""
    usual = _Environment()
    _libm.fegetenv(usual)
    flushing = _Environment.from_buffer_copy(usual)
    flushing[_MXCSR] |= _FLUSH_DENORMALS
    try:
        _libm.fesetenv(flushing)
        return step(True)
    finally:
        _libm.fesetenv(usual)
