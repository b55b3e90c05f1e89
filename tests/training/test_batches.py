import numpy as np
import tiny
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre import SSLREConfig, SSLREProcessor
from hf_sslre.selection.entries import LEFT_OUT, UNLABELLED
from hf_sslre.selection.evidence import SecondView, Split
from hf_sslre.training.batches import PairedBatches

CONFIG = SSLREConfig(marker_geometry=True)
PASSAGES = SSLREProcessor(tiny.make_tokenizer()).tokenise(tiny.make_rows(20) * 3)
TARGETS = st.lists(st.sampled_from([0, 1, UNLABELLED, LEFT_OUT]), min_size=59, max_size=59).map(lambda rest: [0, *rest])


def entries(batches, part):
    return [getattr(step, part).entries.tolist() for step in batches]


@given(TARGETS, st.integers(1, 20), st.booleans())
def test_an_epoch_holds_each_labelled_row_once_and_keeps_sentences_whole(targets, size, cycle):
    targets = np.array(targets)
    args = tiny.quick_arguments("unused", per_device_train_batch_size=size, cycle_unlabelled=cycle)
    batches = PairedBatches(PASSAGES, Split.certain(targets), CONFIG, args)
    labelled = entries(batches, "labelled")
    assert len(labelled) == len(batches)
    assert sorted(entry for step in labelled for entry in step) == np.flatnonzero(targets >= 0).tolist()
    sentences = [sentence for step in labelled for sentence in set(PASSAGES.passage[step])]
    assert len(sentences) == len(set(sentences))

    unlabelled = [entry for step in entries(batches, "unlabelled") for entry in step]
    assert (targets[unlabelled] == UNLABELLED).all()
    assert len(unlabelled) <= (targets >= 0).sum()
    assert cycle or len(unlabelled) == len(set(unlabelled))


def test_rows_that_the_second_view_scored_are_drawn_before_the_others():
    passages = SSLREProcessor(tiny.make_tokenizer()).tokenise(
        [tiny.make_row(f"ada ben {number}", "ada", "ben") for number in range(60)]
    )
    scored, targets = np.arange(10, 60, 6), np.where(np.arange(60) < 10, 0, UNLABELLED)
    split = Split.certain(targets)._replace(second_view=SecondView(scored, np.zeros((9, 2), np.float16)))
    drawn = entries(PairedBatches(passages, split, CONFIG, tiny.quick_arguments("unused")), "unlabelled")
    assert {entry for step in drawn for entry in step} > set(scored.tolist())


def test_batches_follow_from_the_seed_and_the_epoch():
    batches = PairedBatches(PASSAGES, Split.certain(np.zeros(60, np.int64)), CONFIG, tiny.quick_arguments("unused"))
    first = entries(batches, "labelled")
    assert batches[2].labelled.entries.tolist() == first[2]
    assert entries(batches, "labelled") == first
    batches.set_epoch(1)
    assert entries(batches, "labelled") != first


def test_each_epoch_reads_other_text_near_the_pairs_and_a_resumed_one_the_same():
    row = tiny.make_row(" ".join(["eve"] * 40 + ["ada", "ben"] + ["eve"] * 40), "ada", "ben")
    passages = SSLREProcessor(tiny.make_tokenizer()).tokenise([row | {"text": f"{row['text']} {n}"} for n in range(32)])
    batches = PairedBatches(
        passages, Split.certain(np.zeros(32, np.int64)), CONFIG, tiny.quick_arguments("unused", context_tokens=3)
    )

    def tokens_read():
        return [len(step.labelled.inputs["input_ids"]) for step in batches]

    first = tokens_read()
    assert 10 < sum(first) / 32 < 14  # Two special tokens, two entities, two markers, and three on each side.
    assert tokens_read() == first
    batches.set_epoch(1)
    assert tokens_read() != first
