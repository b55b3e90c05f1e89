"""Curriculum pseudo-labelling: a class that the model is seldom sure of gets a lower threshold."""

import torch


class Curriculum:
    """Remembers each unlabelled row's latest confident prediction. All of its state stays on the device."""

    def __init__(self, entries: int, classes: int, confidence: float, adaptive: bool, device: torch.device) -> None:
        self.classes = classes
        self.confidence = confidence
        self.adaptive = adaptive
        # The number of classes stands for "none yet".
        self.latest = torch.full((entries,), classes, device=device)

    def thresholds(self) -> torch.Tensor:
        if not self.adaptive:
            return torch.full((self.classes,), self.confidence, device=self.latest.device)
        # bincount would read its size back from the device.
        counts = self.latest.new_zeros(self.classes + 1).index_add_(0, self.latest, torch.ones_like(self.latest))[:-1]
        return self.confidence * counts / counts.max().clamp(min=1)

    def judge(self, entries: torch.Tensor, probabilities: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows' pseudo labels and which of them count. The confident ones are then remembered."""
        confidence, labels = probabilities.max(dim=1)
        accepted = confidence > self.thresholds()[labels]
        self.latest[entries] = torch.where(confidence > self.confidence, labels, self.latest[entries])
        return labels, accepted

    def forget(self, entries: torch.Tensor) -> None:
        """For rows that are no longer unlabelled."""
        self.latest[entries.to(self.latest.device)] = self.classes
