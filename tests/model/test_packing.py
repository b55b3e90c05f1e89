from collections import Counter

import numpy as np
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre import SSLREProcessor
from hf_sslre.model.batching_sslre import batches_by_tokens
from hf_sslre.model.packing_sslre import PADDING, TEXT, pack

ROWS = tiny.make_rows(30) * 2
PASSAGES = SSLREProcessor(tiny.make_tokenizer()).tokenise(ROWS)
PAIRS = st.lists(st.integers(0, len(ROWS) - 1), max_size=90).map(lambda pairs: np.array(pairs, np.int64))


@given(PAIRS, st.sampled_from([1, 16]), st.sampled_from([None, 0, 200]))
def test_every_marker_sits_in_its_own_sentence_at_its_entity(pairs, multiple, block_cost):
    batch = pack(PASSAGES, pairs, "floating", pad_to_multiple_of=multiple, block_cost=block_cost)
    lines = [line for block in batch["block_owners"] for line in block]
    owners = torch.cat(lines)[batch["token_slots"]]
    line_of = torch.cat([torch.full_like(line, number) for number, line in enumerate(lines)])[batch["token_slots"]]
    assert PADDING not in owners
    assert len(owners) % multiple == 0 or not len(pairs)
    assert all(len(line) % min(multiple, 8) == 0 for line in lines)
    for place, (pair, slots) in enumerate(zip(pairs, batch["marker_slots"], strict=True)):
        assert owners[slots].tolist() == [place, place]
        assert batch["position_ids"][slots].tolist() == PASSAGES.spans[pair, :, 0].tolist()
        text = batch["input_ids"][(line_of == line_of[slots[0]]) & (owners == TEXT)]
        assert text.tolist() == PASSAGES.tokens_of(PASSAGES.passage[pair]).tolist()


@given(PAIRS, st.sampled_from(["floating", "inline"]), st.tuples(*[st.integers(0, 4)] * 3))
def test_margins_drop_far_tokens_and_move_nothing(pairs, markers, margins):
    whole = pack(PASSAGES, pairs, markers)
    cut = pack(PASSAGES, pairs, markers, margins=np.tile(margins, (len(PASSAGES.starts), 1)))
    assert torch.equal(cut["entity_ids"], whole["entity_ids"])
    assert torch.equal(*(batch["position_ids"][batch["marker_slots"]] for batch in (cut, whole)))
    assert not cut["input_ids"][cut["marker_slots"]].any()
    tokens = [
        Counter(zip(one["input_ids"].tolist(), one["position_ids"].tolist(), strict=True)) for one in (cut, whole)
    ]
    assert tokens[0] <= tokens[1]


def test_margins_keep_the_special_tokens_and_the_words_near_either_entity():
    row = tiny.make_row("eve eve eve ada eve eve eve eve eve eve eve eve eve cleo eve eve eve eve eve", "cleo", "ada")
    passages = SSLREProcessor(tiny.make_tokenizer()).tokenise([row])
    batch = pack(passages, np.array([0]), "floating", margins=np.array([[1, 2, 3]]))
    assert batch["position_ids"].tolist() == [0, 3, 4, 5, 6, 7, 11, 12, 13, 14, 15, 16, 20, 14, 4]


@given(PAIRS, st.sampled_from(["floating", "inline"]), st.integers(1, 200))
def test_batches_hold_each_pair_once(pairs, markers, max_tokens):
    places = [place for batch in batches_by_tokens(PASSAGES, pairs, markers, max_tokens) for place in batch]
    assert sorted(places) == list(range(len(pairs)))
