"""What the processor is good at."""

from pathlib import Path

__all__ = ["cpu_has_bfloat16"]

_CPU_INFO = Path("/proc/cpuinfo")


def cpu_has_bfloat16() -> bool:
    """Whether it multiplies bfloat16 in hardware. Emulating that is slower than float32."""
    flags = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(flags)
