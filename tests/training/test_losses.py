import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.training.objective import Curriculum, mixup_contrast, supervised_contrast


def test_contrast_by_hand():
    # The first two coincide and the third is orthogonal and alone: -log(e^2 / (e^2 + e^0)).
    vectors = torch.tensor([[1.0, 0.0], [3.0, 0.0], [0.0, 2.0]])
    loss = supervised_contrast(vectors, torch.tensor([0, 0, 1]), temperature=0.5)
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-2)))


def test_mixup_contrast_by_hand():
    # The mixtures are (3, 1) / 4, (1, 0) and (1, 3) / 4, labelled 0, 0, 1; their partners' labels are 1, 0, 0.
    vectors = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    first_second, first_third, second_third = 3 / math.sqrt(10), 0.6, 1 / math.sqrt(10)

    def cost(chosen, other):
        return math.log(1 + math.exp(other - chosen))

    own = (cost(first_second, first_third) + cost(first_second, second_third)) / 2
    third = (cost(first_third, second_third) + cost(second_third, first_third)) / 2
    partner = (cost(first_third, first_second) + cost(first_second, second_third) + third) / 3
    loss = mixup_contrast(vectors, torch.tensor([0, 0, 1]), torch.tensor([2, 1, 0]), 0.75, temperature=1.0)
    assert loss.item() == pytest.approx(0.75 * own + 0.25 * partner)


@given(st.lists(st.integers(0, 3), max_size=12), st.integers(0, 99))
def test_contrast_is_finite_and_ignores_order_and_scale(labels, seed):
    torch.manual_seed(seed)
    labels, vectors = torch.tensor(labels).long(), torch.randn(len(labels), 4, requires_grad=True)
    order = torch.randperm(len(labels))
    loss = supervised_contrast(vectors, labels, 0.1)
    loss.backward()
    assert loss >= 0
    assert vectors.grad.isfinite().all()
    torch.testing.assert_close(supervised_contrast(3 * vectors[order], labels[order], 0.1), loss)
    torch.testing.assert_close(mixup_contrast(vectors, labels, order, 1.0, 0.1), loss)


def test_curriculum_thresholds_by_hand():
    curriculum = Curriculum(6, 3, confidence=0.9, adaptive=True, device=torch.device("cpu"))
    sure_of_0, sure_of_1, unsure_of_0, unsure_of_1 = [0.95, 0.05, 0], [0, 1.0, 0], [0.8, 0.2, 0], [0.3, 0.5, 0.2]
    _, accepted = curriculum.judge(torch.arange(4), torch.tensor([sure_of_0, sure_of_0, sure_of_1, unsure_of_1]))
    assert accepted.all()
    assert curriculum.thresholds().tolist() == pytest.approx([0.9, 0.45, 0])

    labels, accepted = curriculum.judge(torch.tensor([0, 5]), torch.tensor([unsure_of_0, unsure_of_1]))
    assert (labels.tolist(), accepted.tolist()) == ([0, 1], [False, True])
    assert curriculum.thresholds().tolist() == pytest.approx([0.9, 0.45, 0])

    curriculum.judge(torch.tensor([0]), torch.tensor([sure_of_1]))
    assert curriculum.thresholds().tolist() == pytest.approx([0.45, 0.9, 0])


def test_a_fixed_threshold():
    curriculum = Curriculum(2, 2, confidence=0.9, adaptive=False, device=torch.device("cpu"))
    assert curriculum.judge(torch.arange(2), torch.tensor([[0.95, 0.05], [0.2, 0.8]]))[1].tolist() == [True, False]
