"""Where a model runs: the device, and the group of processes that a launcher started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from hf_sslre.errors import SSLREError


def choose_device(name: str | int | torch.device) -> torch.device:
    """For "auto", this process's accelerator, or else the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        name = accelerator or "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise SSLREError(f"{name!r} is no device here: use cpu, or one such as cuda or cuda:1") from None
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if accelerator is None or accelerator.type != device.type or index >= torch.accelerator.device_count():
        raise SSLREError(f"this machine has no device {device.type}:{index}: use --device cpu")
    return torch.device(device.type, index)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes of `torchrun` or `accelerate launch`, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type != "cpu":
        torch.accelerator.set_device_index(device.index)
    dist.init_process_group(dist.get_default_backend_for_device(device))
    try:
        yield
    finally:
        dist.destroy_process_group()
