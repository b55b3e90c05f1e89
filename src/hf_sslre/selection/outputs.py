"""A model's outputs for many pairs, with the work shared among processes."""

from typing import Any

import numpy as np

from hf_sslre.model.passages import Passages
from hf_sslre.model.running import Outputs, run_model
from hf_sslre.processes import share, summed


def shared_outputs(model: Any, passages: Passages, pairs: np.ndarray | None = None, **options: Any) -> Outputs:
    """Like `run_model`, and every process gets all rows."""
    return Outputs(*map(summed, run_model(model, passages, pairs, share=share(), **options)))
