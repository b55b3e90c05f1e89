import numpy as np
import pytest
import tiny
import torch
from torch.nn.functional import cross_entropy

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.selection.entries import UNLABELLED
from hf_sslre.selection.evidence import SecondView, Split
from hf_sslre.training.batches import PairedBatches
from hf_sslre.training.objective import Objective, mixup_contrast

ROWS = tiny.make_rows(8)
TARGETS = np.array([0, 1, 1, 0, UNLABELLED, UNLABELLED, UNLABELLED, UNLABELLED])


def one_step(encoder, split=None, **settings):
    torch.manual_seed(0)
    model = SSLREForRelationExtraction.from_encoder(encoder, ["a", "b"]).train()
    processor = SSLREProcessor.from_pretrained(encoder)
    args = tiny.quick_arguments("unused", weak_dropout=0.0, strong_dropout=0.0, context_tokens=0, **settings)
    batches = PairedBatches(processor.tokenise(ROWS), split or Split.certain(TARGETS), model.config, args)
    return model, model(**processor(ROWS), dropout=0.0), Objective(model, batches), next(iter(batches))


def test_the_total_is_the_weighted_sum_of_the_terms(tiny_encoder):
    weights = {"classifier_weight": 0.2, "pseudo_weight": 3.0, "pseudo_ramp": 0.5, "labelled_views": 2}
    model, output, objective, step = one_step(tiny_encoder, curriculum=False, **weights)
    confidence, guesses = output.logits[4:].softmax(1).max(1)
    objective.curriculum.confidence = confidence.sort().values[1:3].mean().item()
    accepted = confidence > objective.curriculum.confidence

    loss, terms = objective(model, step, progress=0.25)
    order = step.labelled.entries.repeat(2)
    targets = torch.tensor(TARGETS)[order]
    classifier = cross_entropy(output.logits[order], targets)
    contrast = mixup_contrast(output.embeddings[order], targets, step.partners, step.mixup_weight, 0.1)
    pseudo = cross_entropy(output.pseudo_logits[4:][accepted], guesses[accepted], reduction="sum") / 4
    assert terms["pseudo_accepted"] == 0.5
    torch.testing.assert_close(loss, 0.2 * classifier + contrast + 0.5 * 3 * pseudo)


@pytest.mark.parametrize("pseudo_head", [True, False])
def test_pseudo_labels_reach_the_classifier_only_without_a_pseudo_head(tiny_encoder, pseudo_head):
    model, _, objective, step = one_step(tiny_encoder, pseudo_head=pseudo_head, classifier_weight=0, contrast_weight=0)
    objective(model, step, progress=1.0)[0].backward()
    assert model.classifier.weight.grad.any() != pseudo_head
    assert model.pseudo_classifier.weight.grad.any() == pseudo_head
    assert model.marker_roles.weight.grad.any()


def test_a_pseudo_label_is_the_geometric_mean_of_the_views_that_scored_the_row(tiny_encoder):
    scores = np.log([[0.999, 0.001], [0.001, 0.999]]).astype(np.float16)
    split = Split.certain(TARGETS)._replace(second_view=SecondView(np.array([5, 6]), scores))
    model, output, objective, step = one_step(tiny_encoder, split)
    judged, judge = {}, objective.curriculum.judge
    objective.curriculum.judge = lambda rows, p: judged.update(zip(rows.tolist(), p, strict=True)) or judge(rows, p)
    objective(model, step, progress=1.0)
    wanted = output.logits[4:].detach().softmax(1)
    wanted[1:3] = (wanted[1:3] * torch.from_numpy(scores).float().exp()).sqrt()
    torch.testing.assert_close(torch.stack([judged[row] for row in range(4, 8)]), wanted / wanted.sum(1, keepdim=True))


def test_every_parameter_gets_a_gradient_in_a_supervised_step(tiny_encoder):
    model, _, objective, step = one_step(tiny_encoder, method="supervised")
    objective(model, step, progress=1.0)[0].backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


def test_a_doubted_label_shares_its_weight(tiny_encoder):
    split = Split(TARGETS, np.column_stack([TARGETS, 1 - TARGETS]), np.tile([0.75, 0.25], (8, 1)))
    model, output, objective, step = one_step(tiny_encoder, split, method="supervised")
    first, second = (cross_entropy(output.logits[:4], torch.tensor(ids[:4])) for ids in split.label_ids.T)
    torch.testing.assert_close(objective(model, step, progress=0.0)[0], 0.75 * first + 0.25 * second)
