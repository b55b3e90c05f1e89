from itertools import compress

import pytest
from data.layouts import row

from hf_sslre.data.splitting import validation_mask
from hf_sslre.errors import SSLREError


def linked_rows():
    """Groups of three: the second row shares the first's sentence, and the third reverses its pair."""
    for number in range(100):
        a, b, c = (f"{letter}{number}." for letter in "ABC")
        yield from (row(f"{a} {b} {c}", a, b, "x"), row(f"{a} {b} {c}", a, c, "y"), row(f"{b} met {a}", b, a, "x"))


@pytest.mark.parametrize("seed", range(3))
def test_no_sentence_or_pair_is_on_both_sides(seed):
    mask = validation_mask(linked_rows(), 0.2, seed)
    assert mask.sum() == 60
    assert (mask[0::3] == mask[1::3]).all() and (mask[0::3] == mask[2::3]).all()


def test_the_seed_decides():
    first, again, other = (validation_mask(linked_rows(), seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_every_label_stays_in_training():
    rows = [row(f"A{n} B{n}", f"A{n}", f"B{n}", f"label{n // 2}") for n in range(40)]
    assert len({kept["relation"] for kept in compress(rows, ~validation_mask(rows, 0.5))}) == 20


def test_rows_that_all_hang_together_are_refused():
    with pytest.raises(SSLREError, match="separate validation file"):
        validation_mask([row(f"A B {number}", "A", "B", "x") for number in range(50)])
