"""A model's outputs for many pairs, with the work shared among processes."""

from typing import Any

import numpy as np

from hf_sslre.distributed import all_reduce, rank_and_size
from hf_sslre.model.packing_sslre import Passages
from hf_sslre.model.running_sslre import Outputs, run_model


def shared_outputs(model: Any, passages: Passages, pairs: np.ndarray | None = None, **options: Any) -> Outputs:
    """Like `run_model`, and every process gets all rows."""
    return Outputs(*map(all_reduce, run_model(model, passages, pairs, share=rank_and_size(), **options)))
