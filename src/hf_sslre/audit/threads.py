"""Thread limits for scikit-learn's neighbour searches."""

from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController


def sequential_blas() -> AbstractContextManager[Any]:
    """They call OpenBLAS from OpenMP threads, where its own threads can hang.

    scikit-learn sets this limit itself, but not once FAISS has loaded a second OpenBLAS, built on OpenMP.
    """
    return ThreadpoolController().select(threading_layer="pthreads").limit(limits=1)
