"""The loss of one step. Every process computes it over the rows of all processes, and none waits for its device."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from hf_sslre.distributed import all_gather_rows
from hf_sslre.training.batches import PairedBatches, Part, Step


class Objective:
    def __init__(self, model: nn.Module, batches: PairedBatches) -> None:
        self.model = model
        self.batches = batches
        self.args = args = batches.args
        self.curriculum = Curriculum(
            len(batches.passages), model.config.num_labels, args.confidence, args.curriculum, args.device
        )

    def __call__(self, wrapped: nn.Module, step: Step, progress: float) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """The loss, and what to log. `wrapped` is the model as the Trainer prepared it; `progress` runs 0 to 1."""
        args, labelled = self.args, step.labelled
        weak = {**labelled.inputs, "dropout": args.weak_dropout}
        views = [weak] * (args.labelled_views - 1)
        if has_unlabelled := len(step.unlabelled.entries) > 0:
            pseudo_labels, accepted = self._pseudo_labels(step.unlabelled, step.second_view)
            strong, strong_places = self._strong_view(step.unlabelled, accepted)
            views += [{**strong, "dropout": args.strong_dropout}] if len(strong_places) else []
        output = wrapped(**weak, more_views=views)

        rows, own_rows = len(labelled.entries), len(labelled.places) * args.labelled_views
        places = torch.cat([labelled.places + view * rows for view in range(args.labelled_views)])
        targets = step.targets.repeat(args.labelled_views)
        logits = all_gather_rows(output.logits[:own_rows], places, len(targets))
        # Steps hold whole sentences and differ in size; dividing by the mean size weighs all rows alike.
        size = self.batches.labelled_a_step
        soft_labels, smoothing = step.soft_labels.repeat(args.labelled_views, 1), args.label_smoothing_factor
        summed = functional.cross_entropy(logits, soft_labels, reduction="sum", label_smoothing=smoothing)
        terms = {"classifier_loss": summed / (size * args.labelled_views)}
        loss = args.classifier_weight * terms["classifier_loss"]
        if args.contrast_weight:
            vectors = all_gather_rows(output.embeddings[:own_rows], places, len(targets))
            terms["contrast_loss"] = self._contrast(vectors, targets, step)
            loss = loss + args.contrast_weight * terms["contrast_loss"]
        if has_unlabelled:
            head = output.pseudo_logits if args.pseudo_head else output.logits
            strong_logits = all_gather_rows(head[own_rows:], strong_places, len(accepted))
            losses = functional.cross_entropy(strong_logits, pseudo_labels, reduction="none")
            terms["pseudo_loss"] = (losses * accepted).sum() / (args.unlabelled_ratio * size)
            terms["pseudo_accepted"] = accepted.float().mean()
            ramp = min(progress / args.pseudo_ramp, 1.0) if args.pseudo_ramp else 1.0
            loss = loss + ramp * args.pseudo_weight * terms["pseudo_loss"]
        terms["predicted"] = logits[:rows].argmax(dim=1)
        # Distributed training waits for a gradient from every head.
        return loss + 0 * (output.pseudo_logits.sum() + output.embeddings.sum()), terms

    @torch.no_grad()
    def _pseudo_labels(self, unlabelled: Part, second_view: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.model(**unlabelled.inputs, dropout=self.args.weak_dropout).logits
        if second_view is not None:  # The geometric mean. A product would count what both views know twice.
            other = second_view[unlabelled.places]
            logits = (logits + other.where(~other.isnan(), logits)) / 2
        probabilities = all_gather_rows(logits.softmax(dim=1), unlabelled.places, len(unlabelled.entries))
        return self.curriculum.judge(unlabelled.entries, probabilities)

    def _strong_view(self, unlabelled: Part, accepted: torch.Tensor) -> tuple[dict[str, Any], torch.Tensor]:
        """On the CPU, only the accepted rows. A GPU would have to stop to tell us which those are."""
        if accepted.device.type != "cpu":
            return unlabelled.inputs, unlabelled.places
        places = unlabelled.places[accepted[unlabelled.places]]
        return self.batches.pack(unlabelled.entries[places].numpy()), places

    def _contrast(self, vectors: torch.Tensor, targets: torch.Tensor, step: Step) -> torch.Tensor:
        if self.args.mixup:
            return mixup_contrast(vectors, targets, step.partners, step.mixup_weight, self.args.temperature)
        return supervised_contrast(vectors, targets, self.args.temperature)


class Curriculum:
    """Curriculum pseudo-labelling (FlexMatch): a class that the model is seldom sure of gets a lower threshold."""

    def __init__(self, entries: int, classes: int, confidence: float, adaptive: bool, device: torch.device) -> None:
        self.classes = classes
        self.confidence = confidence
        self.adaptive = adaptive
        # Each entry's latest confident prediction. The number of classes stands for "none yet".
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


def supervised_contrast(
    vectors: torch.Tensor, labels: torch.Tensor, temperature: float, anchor_labels: torch.Tensor | None = None
) -> torch.Tensor:
    """Pull each vector toward the others that carry its label (or its `anchor_labels` entry).

    The mean is over the vectors that have a positive.
    """
    anchor_labels = labels if anchor_labels is None else anchor_labels
    unit = functional.normalize(vectors, dim=1)
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    log_probabilities = (unit @ unit.T / temperature).masked_fill(itself, -1e4).log_softmax(dim=1)
    positives = (anchor_labels[:, None] == labels[None, :]) & ~itself
    counts = positives.sum(dim=1)
    return -((log_probabilities * positives).sum(dim=1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


def mixup_contrast(
    vectors: torch.Tensor, labels: torch.Tensor, partners: torch.Tensor, mixup_weight: float, temperature: float
) -> torch.Tensor:
    """Contrast on mixtures. Each carries the label of its larger part, and is pulled toward both parts' labels.

    The projection is linear, so mixing after it equals mixing the encoder's outputs.
    """
    mixed = mixup_weight * vectors + (1 - mixup_weight) * vectors[partners]
    own = supervised_contrast(mixed, labels, temperature)
    return mixup_weight * own + (1 - mixup_weight) * supervised_contrast(mixed, labels, temperature, labels[partners])
