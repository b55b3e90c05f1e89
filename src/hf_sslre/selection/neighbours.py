"""Nearest neighbours by cosine similarity: exact while that is cheap, through an inverted index after that."""

import logging
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches

from hf_sslre.distributed import rank_and_size

logger = logging.getLogger(__name__)

EXACT_UP_TO = 50_000
_EXACT_ON_GPU_UP_TO = 5_000_000
_MAX_GPU_NEIGHBOURS = 2048
_ROWS_A_LIST = 400
_LISTS_PROBED = 32
_QUERIES_AT_ONCE = 8192

Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def unit_length(vectors: np.ndarray, rows: np.ndarray | None = None, dtype: type = np.float32) -> np.ndarray:
    """Of these rows (default: all). A chunk at a time, so that only the result takes memory."""
    rows = np.arange(len(vectors)) if rows is None else rows
    result: np.ndarray = np.empty((len(rows), vectors.shape[1]), dtype)
    for part in gen_batches(len(rows), _QUERIES_AT_ONCE):
        result[part] = torch.nn.functional.normalize(torch.from_numpy(vectors[rows[part]]).float(), dim=1).numpy()
    return result


def nearest(
    vectors: np.ndarray, count: int, device: torch.device | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield (rows, similarities, neighbours) for this process's share of the unit vectors, a chunk at a time.

    A row is never its own neighbour. Where too few were found, the neighbour is -1 and the similarity 0.
    """
    count = min(count, len(vectors) - 1)
    search = _searcher(vectors, count + 1, device or torch.device("cpu"))
    rank, processes = rank_and_size()
    own = np.arange(rank, len(vectors), processes)
    for start in range(0, len(own), _QUERIES_AT_ONCE):
        rows = own[start : start + _QUERIES_AT_ONCE]
        similarities, found = search(vectors[rows], count + 1)
        # Among equal vectors a row may come anywhere in its own results, or not at all.
        is_self = found == rows[:, None]
        is_self[~is_self.any(axis=1), -1] = True
        similarities, found = (values[~is_self].reshape(len(rows), count) for values in (similarities, found))
        yield rows, np.where(found < 0, 0, similarities), found


def _searcher(vectors: np.ndarray, count: int, device: torch.device) -> Search:
    # On macOS, FAISS and PyTorch each bring their own OpenMP and can crash together.
    on_gpu = device.type == "cuda" and len(vectors) <= _EXACT_ON_GPU_UP_TO
    if sys.platform == "darwin" or find_spec("faiss") is None:
        if len(vectors) > EXACT_UP_TO and not on_gpu and sys.platform != "darwin":
            logger.warning("Searching neighbours exactly, which is slow: the extra hf_sslre[cpu] brings FAISS.")
        return _torch_search(torch.from_numpy(vectors).to(device if on_gpu else "cpu"))
    import faiss

    width = vectors.shape[1]
    index: Any
    if on_gpu and faiss.get_num_gpus() and count <= _MAX_GPU_NEIGHBOURS:
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), device.index or 0, faiss.IndexFlatIP(width))
    elif on_gpu:
        return _torch_search(torch.from_numpy(vectors).to(device))
    elif len(vectors) <= EXACT_UP_TO:
        index = faiss.IndexFlatIP(width)
    else:
        lists = len(vectors) // _ROWS_A_LIST
        index = faiss.index_factory(width, f"IVF{lists},SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid = 64
        index.train(vectors)
        index.nprobe = _LISTS_PROBED
    index.add(vectors)
    return lambda queries, count: index.search(queries, count)


def _torch_search(vectors: torch.Tensor) -> Search:
    def search(queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        parts = torch.from_numpy(queries).to(vectors.device).split(max(2**27 // len(vectors), 1))
        similarities, found = zip(*((part @ vectors.T).topk(count) for part in parts), strict=True)
        return torch.cat(similarities).cpu().numpy(), torch.cat(found).cpu().numpy()

    return search
