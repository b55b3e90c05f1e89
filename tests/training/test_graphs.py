"""The padding for CUDA graphs. The graphs themselves are tested in test_cuda.py."""

import pytest
import tiny
import torch

from hf_sslre import SSLREForRelationExtraction, SSLREProcessor
from hf_sslre.model.configuration_sslre import PACKED_FAMILIES
from hf_sslre.training.graphs import PaddedBatch


@pytest.mark.parametrize("markers", ["floating", "inline"])
@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_padding_to_fixed_shapes_changes_no_output_or_gradient(family, markers, tmp_path):
    folder = tiny.save_encoder(tmp_path, family)
    model = SSLREForRelationExtraction.from_encoder(folder, ["a", "b"], markers=markers, entity_types=["person"])
    processor, padded, kept = SSLREProcessor.for_model(model), None, []
    for seed, count in enumerate([1, 12, 2, 0, 1]):
        rows = tiny.make_uneven_rows(count, seed)
        inputs = processor(rows, fixed_widths=True)
        kept.append(padded is not None and padded.fits(inputs))
        padded = padded if kept[-1] else PaddedBatch(inputs, padded)
        padded.fill(inputs)
        results = []
        for batch in (padded.inputs, processor(rows)):
            model.zero_grad()
            logits = model(**batch).logits[: len(rows)]
            logits.square().sum().backward()
            results.append([logits, {name: values.grad for name, values in model.named_parameters()}])
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert kept == [False, False, True, True, True]
