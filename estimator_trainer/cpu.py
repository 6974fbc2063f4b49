"""What the processor has to offer."""

import os
from pathlib import Path

__all__ = ["cpu_has_bfloat16", "usable_cores"]

_CPU_INFO = Path("/proc/cpuinfo")


def cpu_has_bfloat16() -> bool:
    """Whether it multiplies bfloat16 in hardware. Emulating that is slower than float32."""
    flags = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(flags)


def usable_cores() -> int:
    """The cores that this process may run on, which a container or `taskset` can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
