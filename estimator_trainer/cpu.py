"""What the machine has to offer."""

import contextlib
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

__all__ = ["cpu_has_bfloat16", "may_use_nvidia_gpu", "processor", "usable_cores", "visible_cores"]

_CPU_INFO = Path("/proc/cpuinfo")
_NVIDIA_DEVICE = Path("/dev/nvidiactl")
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cpu_has_bfloat16() -> bool:
    """Whether it multiplies bfloat16 in hardware. Emulating that is slower than float32."""
    flags = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(flags)


def processor() -> str:
    """Its model and its instruction sets, which tell one kind of machine from another."""
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else []
    facts = {line for line in lines if line.startswith(("model name", "flags", "Features"))}
    return "\n".join(sorted(facts)) or platform.processor()


def may_use_nvidia_gpu() -> bool:
    """Whether NVIDIA's driver is loaded, and the user has not hidden every GPU."""
    return _NVIDIA_DEVICE.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def visible_cores() -> int:
    """The cores that this process may run on, which `taskset` can limit. Libraries count these."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_cores() -> int:
    """The cores that this process can keep busy: a container's CPU quota may allow fewer."""
    return min([visible_cores(), *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, the quota of our control group and of each above it that has one."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2 has one tree for all controllers.
            root, files = _GROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = _GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            # A group with no quota lacks the files, or has "max" or -1 in them.
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((root / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
