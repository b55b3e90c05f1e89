import numpy as np
import tiny

from hf_sslre import SSLREProcessor
from hf_sslre.selection.entries import Entries
from hf_sslre.selection.label_noise import with_words


def test_words_rank_the_labels_and_keep_the_number_flagged(sample_rows):
    entries = Entries.from_rows(sample_rows, list(tiny.PHRASES), 3, SSLREProcessor(tiny.make_tokenizer()))
    wrong = np.array([row["gold"] != row["relation"] for row in sample_rows])
    guesses = np.random.default_rng(0).normal(size=len(entries.distinct))[entries.copy_of] / 100
    guesses -= np.quantile(guesses, 1 - wrong.mean())
    revised = with_words(entries, guesses)
    assert ((revised > 0) == wrong).mean() > 0.95
    assert abs((revised > 0).sum() - (guesses > 0).sum()) <= 3
