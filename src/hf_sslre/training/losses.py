"""The contrastive losses. Neither reads a value back from the device."""

import torch
from torch.nn import functional


def supervised_contrast(
    vectors: torch.Tensor, labels: torch.Tensor, temperature: float, anchor_labels: torch.Tensor | None = None
) -> torch.Tensor:
    """Pull each vector toward the others that carry its label (or its `anchor_labels` entry).

    The mean is over the vectors that have such a companion.
    """
    anchor_labels = labels if anchor_labels is None else anchor_labels
    unit = functional.normalize(vectors, dim=1)
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    log_shares = (unit @ unit.T / temperature).masked_fill(itself, -1e4).log_softmax(dim=1)
    companions = (anchor_labels[:, None] == labels[None, :]) & ~itself
    counts = companions.sum(dim=1)
    return -((log_shares * companions).sum(dim=1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


def mixup_contrast(
    vectors: torch.Tensor, labels: torch.Tensor, partners: torch.Tensor, own_share: float, temperature: float
) -> torch.Tensor:
    """Contrast on mixtures. Each carries the label of its larger part, and is pulled toward both parts' labels.

    The projection is linear, so mixing after it equals mixing the encoder's outputs.
    """
    mixed = own_share * vectors + (1 - own_share) * vectors[partners]
    own = supervised_contrast(mixed, labels, temperature)
    return own_share * own + (1 - own_share) * supervised_contrast(mixed, labels, temperature, labels[partners])
