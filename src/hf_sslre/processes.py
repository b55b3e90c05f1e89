"""Work shared among the processes of `torchrun` or `accelerate launch`. With one process, these do nothing."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist

T = TypeVar("T")


def share() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def summed(values: np.ndarray) -> np.ndarray:
    """The sum over processes. If each fills in its own rows and leaves zeros elsewhere, every row counts once."""
    if share()[1] == 1:
        return values
    total = torch.tensor(
        values, device="cpu" if dist.get_backend() == "gloo" else torch.accelerator.current_accelerator()
    )
    dist.all_reduce(total)
    return total.cpu().numpy()


def from_first(work: Callable[[], T]) -> T:
    """Run `work` in the first process alone. Every process gets its result, or its error."""
    rank, processes = share()
    if processes == 1:
        return work()
    outcome: list = [None, None]
    if rank == 0:
        try:
            outcome[0] = work()
        except (ValueError, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def assembled(own: torch.Tensor, places: torch.Tensor, size: int) -> torch.Tensor:
    """Every process's rows in one tensor, with gradients. `places` says where this process's rows belong."""
    whole = own.new_zeros(size, *own.shape[1:]).index_copy(0, places, own)
    return whole if share()[1] == 1 else _SumOverProcesses.apply(whole)


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(context: object, values: torch.Tensor) -> torch.Tensor:
        values = values.clone()
        dist.all_reduce(values)
        return values

    @staticmethod
    def backward(context: object, gradient: torch.Tensor) -> torch.Tensor:
        # Every process computes the same loss from the sum, so adding up their gradients needs no exchange.
        return gradient * share()[1]
