"""Settings that follow from the device."""

import ctypes
import platform
from functools import cache
from typing import Any

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def packing_options(device: torch.device, half_precision: bool) -> dict[str, Any]:
    """A GPU minds launching kernels more than padding; half-precision kernels want a few, aligned shapes."""
    return {"pad_to_multiple_of": 64 if half_precision else 1, "block_cost": 4096 if device.type == "cpu" else 2**20}


def tokens_in_a_batch(device: torch.device) -> int:
    """For prediction: what stays in a CPU's cache, or what fills a GPU."""
    return 1024 if device.type == "cpu" else 32768


@cache
def reuse_freed_memory() -> None:
    """glibc hands a step's activations back to the system, and the next step pays to fault each page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
