"""Work shared among the processes of `torchrun` or `accelerate launch`. With one process, these do nothing."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from wrapt import lazy_import

from hf_sslre.errors import SSLREError
from hf_sslre.model.batching_sslre import Outputs
from hf_sslre.model.packing_sslre import Passages

if TYPE_CHECKING:
    import torch
    import torch.distributed as dist
else:  # An export runs without PyTorch, which takes seconds to import.
    torch, dist = lazy_import("torch"), lazy_import("torch.distributed")


def rank_and_size() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    has_group = "torch" in sys.modules and dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if has_group else (0, 1)


@contextmanager
def reporting_lost_process() -> Iterator[None]:
    """Around an exchange: a process that is gone becomes a clear error in the others."""
    try:
        yield
    except RuntimeError as error:
        # Gloo's errors have no class of their own.
        if rank_and_size()[1] == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error)):
            raise
        raise SSLREError(
            f"process {rank_and_size()[0]} lost contact with another process, which died or did not answer in time: "
            "look for the cause in the others' messages"
        ) from error


def set_timeout(seconds: float) -> None:
    """On the CPU, Transformers does not pass `ddp_timeout` on."""
    if rank_and_size()[1] > 1 and dist.get_backend() == "gloo":
        dist.group.WORLD.set_timeout(timedelta(seconds=seconds))


def end_process_group() -> None:
    """Gloo's threads must end before Python does: one that frees a tensor during shutdown aborts the process."""
    if rank_and_size()[1] > 1:
        gc.collect()  # DistributedDataParallel holds the group, and would wait for those threads with the GIL held.
        dist.destroy_process_group()


def all_reduce(values: np.ndarray) -> np.ndarray:
    """The sum over processes. If each fills in its own rows and leaves zeros elsewhere, every row counts once."""
    if rank_and_size()[1] == 1:
        return values
    total = torch.tensor(
        values, device="cpu" if dist.get_backend() == "gloo" else torch.accelerator.current_accelerator()
    )
    with reporting_lost_process():
        dist.all_reduce(total)
    return total.cpu().numpy()


def broadcast_result[T](work: Callable[[], T]) -> T:
    """Run `work` in the first process alone. Every process gets its result, or its error."""
    rank, processes = rank_and_size()
    if processes == 1:
        return work()
    with _outcome(work if rank == 0 else lambda: None) as outcome:
        received = [outcome]
        dist.broadcast_object_list(received)
    return _results(received)[0]


def broadcast_items[T](items: Iterable[T]) -> Iterator[T]:
    """The first process's items, in every process. None of them may be None."""
    remaining = iter(items)
    while (item := broadcast_result(lambda: next(remaining, None))) is not None:
        yield item


def scatter_map[T](work: Callable[[Sequence[Any]], list[T]], items: Sequence[Any]) -> list[T]:
    """`work(items)`, with each process doing its part of the items."""
    rank, processes = rank_and_size()
    parts = gather_results(lambda: work(items[rank::processes]))
    return [parts[index % processes][index // processes] for index in range(len(items))]


def gather_results[T](work: Callable[[], T]) -> list[T]:
    """Run `work` in every process. Every process gets all the results, or the first error."""
    processes = rank_and_size()[1]
    if processes == 1:
        return [work()]
    with _outcome(work) as outcome:
        received = [outcome] * processes
        dist.all_gather_object(received, outcome)
    return _results(received)


def gather_outputs(model: Any, passages: Passages, pairs: np.ndarray | None = None, **options: Any) -> Outputs:
    """`run_model`, with the batches shared among the processes. Every process gets all rows."""
    from hf_sslre.model.running_sslre import run_model

    return Outputs(*map(all_reduce, run_model(model, passages, pairs, share=rank_and_size(), **options)))


def check_same(facts: dict[str, Any]) -> dict[str, Any]:
    """`facts`, once they have proved to be the same in all processes. Each machine may read its own files."""
    first, *others = gather_results(lambda: facts)
    for rank, other in enumerate(others, start=1):
        if differing := [name for name in first if other.get(name) != first[name]]:
            raise SSLREError(f"processes 0 and {rank} differ in {differing[0]}: give all the same files and settings")
    return facts


def broadcast_weights(model: torch.nn.Module) -> None:
    if rank_and_size()[1] > 1:
        for values in model.state_dict().values():
            dist.broadcast(values, 0)


def all_gather_rows(own: torch.Tensor, places: torch.Tensor, size: int) -> torch.Tensor:
    """Every process's rows in one tensor, with gradients. `places` says where this process's rows belong."""
    whole = own.new_zeros(size, *own.shape[1:]).index_copy(0, places, own)
    if (processes := rank_and_size()[1]) == 1:
        return whole
    dist.all_reduce(total := whole.detach().clone())
    # Every process computes the same loss from the sum, so adding up their gradients needs no exchange.
    return total + (whole - whole.detach()) * processes


class _Failure(NamedTuple):
    error: SSLREError


@contextmanager
def _outcome(work: Callable[[], Any]) -> Iterator[Any]:
    """The result or the failure, to send to the others. They wait for one, so an error is raised only after that."""
    try:
        result = work()
    except Exception as error:
        # Not every exception can be pickled.
        foreign = SSLREError(f"process {rank_and_size()[0]} failed: {type(error).__name__}: {error}")
        with reporting_lost_process():
            yield _Failure(error if isinstance(error, SSLREError) else foreign)
        raise
    with reporting_lost_process():
        yield result


def _results(outcomes: list[Any]) -> list[Any]:
    for outcome in outcomes:
        if isinstance(outcome, _Failure):
            raise outcome.error
    return outcomes
