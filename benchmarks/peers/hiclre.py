"""HiCLRE (Li et al. 2022): ATT, with attention across levels, and contrast among entities, sentences and bags."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.bags import PoolingTrainer
from benchmarks.peers.base import info_nce
from benchmarks.tasks import Run
from hf_sslre.training.batches import Step

TEMPERATURE = 0.75
STEP_SIZE = 2
# As in the authors' code, where each contrastive weight is a quarter of the paper's.
WEIGHTS = {"classifier": 0.4, "bag": 0.1, "sentence": 0.025, "entity": 0.025}


def positives(values: torch.Tensor, gradient: torch.Tensor, remembered: torch.Tensor, decay: float) -> torch.Tensor:
    """The values, moved along the loss's gradient, and by their similarity to those of the last epoch."""
    similarity = functional.cosine_similarity(values.detach(), remembered)
    push = STEP_SIZE * functional.normalize(gradient, dim=1)
    return values + push + decay * functional.normalize(similarity, dim=0)[:, None]


class HiclreTrainer(PoolingTrainer):
    """An entity is its marker's state, and a sentence both markers'. A bag is its logits."""

    def __init__(self, run: Run) -> None:
        super().__init__(run, "att")
        rows, classifier = len(run.rows), self.model.classifier
        shapes = {
            "bag": (self.bag_of.max() + 1, classifier.out_features),
            "sentence": (rows, classifier.in_features),
            "entity": (2 * rows, classifier.in_features // 2),
        }
        self.memory = {level: torch.zeros(shape, device=self.args.device) for level, shape in shapes.items()}

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Step], return_outputs: bool = False, **_: Any
    ) -> torch.Tensor:
        step, entries = inputs["step"], inputs["step"].labelled.entries
        vectors = self.encode(step.labelled.inputs)
        places, present, labels = self.bags_in(step)
        logits = self.model.classifier(self.recontextualised(vectors[places], present, labels))
        classifier_loss = self.bag_loss(logits, labels)
        if not len(labels):
            return classifier_loss
        for_bags, for_rows = torch.autograd.grad(classifier_loss, [logits, vectors], retain_graph=True)
        sides = torch.stack([2 * entries, 2 * entries + 1], dim=1).flatten()
        levels = {
            "bag": (logits, for_bags, entries.new_tensor(self.bag_of[entries[places[:, 0]].tolist()])),
            "sentence": (vectors, for_rows, entries),
            "entity": (vectors.reshape(len(sides), -1), for_rows.reshape(len(sides), -1), sides),
        }
        loss, decay = WEIGHTS["classifier"] * classifier_loss, 1 - self.batches.epoch / self.state.num_train_epochs
        for level, (values, gradient, ids) in levels.items():
            near = positives(values, gradient, self.memory[level][ids], decay)
            own = torch.arange(len(values), device=values.device)
            loss = loss + WEIGHTS[level] * info_nce(values, near, values, own, TEMPERATURE)
            self.memory[level][ids] = values.detach()
        return loss

    def recontextualised(self, sentences: torch.Tensor, present: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """[bags, width] Each level is asked by the other. Prediction is plain ATT, so residuals are averaged in."""

        def refined(values: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
            return (values + functional.scaled_dot_product_attention(queries, sentences, values, present[:, None])) / 2

        parts = self.attended(sentences, present, labels)
        both = refined(parts, sentences) + self.attended(refined(sentences, parts), present, labels)
        return (both * present[..., None]).sum(1) / 2
