"""The loss of one step. Every process computes it over the rows of all processes."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from hf_sslre.distributed import all_gather_rows
from hf_sslre.training.batches import PairedBatches, Part, Step
from hf_sslre.training.curriculum import Curriculum
from hf_sslre.training.losses import mixup_contrast, supervised_contrast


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
            pseudo_labels, accepted = self._pseudo_labels(step.unlabelled)
            strong, strong_places = self._strong_view(step.unlabelled, accepted)
            views += [{**strong, "dropout": args.strong_dropout}] if len(strong_places) else []
        output = wrapped(**weak, more_views=views)

        rows, own_rows = len(labelled.entries), len(labelled.places) * args.labelled_views
        places = torch.cat([labelled.places + view * rows for view in range(args.labelled_views)])
        targets = step.targets.repeat(args.labelled_views)
        logits = all_gather_rows(output.logits[:own_rows], places, len(targets))
        # Steps hold whole sentences and differ in size; dividing by the mean size weighs all rows alike.
        size = self.batches.labelled_a_step
        first, second = (functional.one_hot(ids, logits.shape[1]).float() for ids in (step.targets, step.runners_up))
        shares = first.lerp(second, step.doubts[:, None]).repeat(args.labelled_views, 1)
        wrong = functional.cross_entropy(logits, shares, reduction="sum", label_smoothing=args.label_smoothing_factor)
        terms = {"classifier_loss": wrong / (size * args.labelled_views)}
        loss = args.classifier_weight * terms["classifier_loss"]
        if args.contrast_weight:
            vectors = all_gather_rows(output.embeddings[:own_rows], places, len(targets))
            terms["contrast_loss"] = self._contrast(vectors, targets, step)
            loss = loss + args.contrast_weight * terms["contrast_loss"]
        if has_unlabelled:
            head = output.pseudo_logits if args.pseudo_head else output.logits
            guesses = all_gather_rows(head[own_rows:], strong_places, len(accepted))
            wrong = functional.cross_entropy(guesses, pseudo_labels, reduction="none")
            terms["pseudo_loss"] = (wrong * accepted).sum() / (args.unlabelled_ratio * size)
            terms["pseudo_accepted"] = accepted.float().mean()
            ramp = min(progress / args.pseudo_ramp, 1.0) if args.pseudo_ramp else 1.0
            loss = loss + ramp * args.pseudo_weight * terms["pseudo_loss"]
        terms["predicted"] = logits[:rows].argmax(dim=1)
        # Distributed training waits for a gradient from every head.
        return loss + 0 * (output.pseudo_logits.sum() + output.embeddings.sum()), terms

    @torch.no_grad()
    def _pseudo_labels(self, unlabelled: Part) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.model(**unlabelled.inputs, dropout=self.args.weak_dropout).logits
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
            return mixup_contrast(vectors, targets, step.partners, step.own_share, self.args.temperature)
        return supervised_contrast(vectors, targets, self.args.temperature)
