from contextlib import nullcontext

import pytest
import tiny
import torch

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.model import attention_sslre as attention
from hf_sslre.model import dropout_sslre as dropout


@pytest.mark.parametrize("rate", [0.1, 0.4])
def test_cheap_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout.drop(torch.ones(50_001, 8), rate)
    # Each column takes its own byte of the random number.
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full([8], rate), atol=0.01, rtol=0)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_view_sets_one_rate_throughout_and_then_restores(family, tmp_path, monkeypatch):
    folder = tiny.save_encoder(tmp_path, family)
    model = SSLREForRelationExtraction.from_encoder(folder, ["a", "b"]).train()
    batch = SSLREProcessor.from_pretrained(folder)(tiny.make_rows(1))
    rates = []
    for module in (attention, dropout):
        monkeypatch.setattr(module, "drop", lambda values, rate: rates.append(rate) or values)
    model(**batch, dropout=0.3)
    # The embeddings, then attention and two outputs in each layer. DistilBERT has one output.
    assert rates == [0.3] * (5 if family == "distilbert" else 7)
    rates.clear()
    model(**batch)
    assert 0.3 not in rates


def test_only_cuda_runs_the_fused_kernel_with_dropout(monkeypatch):
    """On MPS that kernel raises without gradients. The meta device stands in for it."""
    rates, states = [], torch.zeros(1, 2, 3, 4, device="meta")
    slots, owners = torch.arange(3, device="meta"), [torch.full((1, 3), -1, device="meta")]
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda *a, **_: rates.append(a[4]) or a[0])
    for rate in (0.1, 0.0):
        layout = attention.Layout(slots, owners, slots, slots)
        attention.packed_attention(None, states, states, states, None, scaling=1.0, dropout=rate, layout=layout)
    assert rates == [0.0]
