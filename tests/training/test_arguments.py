import pytest
from transformers import BertConfig, ModernBertConfig

from hf_sslre import SSLRETrainingArguments


@pytest.mark.parametrize(
    ("encoder", "rate"),
    [(BertConfig(hidden_size=384, num_hidden_layers=6), 2e-4), (BertConfig(), 3.5e-5), (ModernBertConfig(), 7.8e-5)],
)
def test_the_default_rate_suits_the_encoder_and_a_given_one_stays(encoder, rate, tmp_path):
    assert SSLRETrainingArguments(tmp_path).rate_for(encoder) == pytest.approx(rate, rel=0.02)
    assert SSLRETrainingArguments(tmp_path, learning_rate=1e-5).rate_for(encoder) == 1e-5
