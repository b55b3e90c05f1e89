import itertools

import pytest
import tiny
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, pipeline
from transformers.pipelines.pt_utils import KeyDataset

from hf_sslre import Predictor, SSLREError, read_rows
from hf_sslre.model.pipeline_sslre import PairPipeline, pairs_of

TEXT = "ada was born in ben ."
PAIR = {"text": TEXT, "head": "ada", "tail": "ben"}


@pytest.fixture(scope="module")
def extractor(tiny_model):
    return pipeline("relation-extraction", model=tiny_model, device="cpu")


@pytest.fixture
def batches(extractor):
    """The number of encoder passes in each batch."""
    sizes = []
    hook = extractor.model.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(sum(map(len, inputs["block_owners"]))), with_kwargs=True
    )
    yield sizes
    hook.remove()


def test_every_way_to_name_a_pair_gives_the_same_answer(extractor):
    (answer,) = extractor(PAIR)
    assert answer["label"] == "born_in"
    assert (answer["head"], answer["tail"]) == ({"name": "ada", "pos": [0, 3]}, {"name": "ben", "pos": [16, 19]})
    assert [answer] == extractor(TEXT, head=(0, 3), tail={"start": 16, "end": 19, "word": "##ben"})
    assert [answer] == extractor(TEXT, head=(0, 4), tail={"start": 15, "end": 18, "word": " be"})
    assert [answer] == extractor(TEXT, head={"name": "ada ", "pos": [0, 4]}, tail=(15, 19))
    assert [answer] == extractor(text=TEXT, head="ADA", tail={"name": "ben"})
    assert [answer] == extractor(tiny.make_row(TEXT, "ada", "ben"))


def test_it_decides_as_the_predictor_does(extractor, tiny_model):
    rows = tiny.make_rows(50, seed=8)
    for threshold in (None, 0.75):
        predicted = list(Predictor(tiny_model).predict(rows, threshold))
        answers = [answer for (answer,) in extractor(rows, threshold=threshold)]
        assert [answer["label"] for answer in answers] == [row["prediction"] for row in predicted]
        assert [answer["score"] for answer in answers] == pytest.approx([row["score"] for row in predicted], abs=1e-5)


def test_top_k_and_threshold(extractor, tiny_model):
    everything = extractor(PAIR, top_k=None)
    assert sum(answer["score"] for answer in everything) == pytest.approx(1)
    assert extractor(PAIR, top_k=2) == everything[:2]
    assert extractor(PAIR, top_k=None, threshold=everything[2]["score"]) == everything[:3]
    assert [answer["label"] for answer in extractor(PAIR, threshold=1)] == ["NA"]
    assert pipeline("relation-extraction", model=AutoModel.from_pretrained(tiny_model), top_k=2)(PAIR) == everything[:2]


def test_a_list_of_entities_takes_one_pass(extractor, batches):
    text = "ada founded ben . cleo wrote about dan ."
    names = ["ada", "ben", "cleo", "dan"]
    answers = extractor(text, entities=[*names, "ada"], top_k=1)
    assert batches == [1]
    found = {(answer["head"]["name"], answer["tail"]["name"]): answer["score"] for answer in answers}
    assert sorted(found) == list(itertools.permutations(names, 2))
    assert found["ben", "dan"] == pytest.approx(extractor(text, head="ben", tail="dan")[0]["score"], abs=1e-5)
    assert "NA" not in {answer["label"] for answer in extractor(text, entities=names)}
    assert extractor(text, entities=[]) == extractor(text, entities=["ada"]) == []


def test_lists_generators_and_data_sets(extractor):
    rows = tiny.make_rows(12)
    expected = extractor(rows)
    assert extractor([]) == []
    for inputs in (iter(rows), Dataset.from_list(rows), KeyDataset([{"row": row} for row in rows], "row")):
        answers = extractor(inputs)
        assert not isinstance(answers, list)
        assert list(answers) == expected


def test_batch_size_bounds_a_batch_and_the_read_ahead(extractor, batches):
    rows = [tiny.make_row(f"{a} founded {b} .", a, b) for a, b in itertools.pairwise(tiny.NAMES)]
    extractor(rows, batch_size=4)
    assert batches == [4, 4, 4, 3]
    numbers = itertools.count()
    next(extractor((PAIR for _ in numbers), batch_size=3))
    assert next(numbers) == 3


def test_bare_text_is_split_and_its_entities_are_found(extractor, tiny_tagger):
    text = "Nothing here.\n\nada  founded\nben ."
    (by_model, pair, nothing) = extractor([text, PAIR, ""], ner=tiny_tagger)
    assert (pair, nothing) == (extractor(PAIR), [])
    assert {"name": "ada", "type": "PER", "pos": [15, 18]} in [answer["head"] for answer in by_model]
    names = ["ada"]
    assert extractor(text, names=names) == []
    names.append("ben")
    assert [answer["label"] for answer in extractor(text, names=names)] == [answer["label"] for answer in by_model]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "canada and ben", "head": "ada", "tail": "ben"}, "input 2: field 'head': 'ada' is not in the text"),
        ({"text": TEXT, "head": "ada"}, "input 2: field 'tail': expected a name"),
        ({"text": TEXT, "head": [0, 3], "tail": [16, 99]}, "covers no word"),
        ({"text": TEXT, "head": "ada", "tail": {"name": "ben", "pos": [4, 5]}}, "offsets count characters"),
        ({"text": TEXT, "entities": "ada"}, "expected a list"),
        ({"text": "x " * 200, "entities": [[2 * n, 2 * n + 1] for n in range(200)]}, "the limit is 100"),
        ({"text": TEXT, "head": [0, 1], "tail": [4, 5]}, "are 'a', not whole words; offsets count characters"),
        ({"text": "I saw, ben", "head": [0, 1], "tail": [5, 6]}, "are ',', not whole words"),
        ({"sentence": TEXT}, "input 2: field 'text'"),
    ],
)
def test_a_bad_input_is_named(extractor, given, message):
    with pytest.raises(SSLREError, match=message):
        extractor([PAIR, given])


def test_other_mistakes_get_advice(extractor, tiny_encoder):
    for mistake, message in [
        (lambda: pipeline("relation-extraction", model=tiny_encoder), "not a trained relation extractor"),
        (lambda: pipeline("relation-extraction"), "no default model"),
        (lambda: PairPipeline(extractor.model)(TEXT), "bare text takes hf_sslre"),
        (lambda: extractor([TEXT], head="ada"), "holds its own head"),
        (lambda: extractor(PAIR, top_k=0), "at least 1"),
        (lambda: extractor(PAIR, treshold=0.5), "no option 'treshold'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            mistake()


@pytest.mark.parametrize(
    ("text", "head", "tail", "spans"),
    [
        ("New York is not York", "New York", "York", [[0, 8], [16, 20]]),
        ("ada and ada", "ada", "ada", [[0, 3], [8, 11]]),
        ("北京是中国的首都", "北京", "中国", [[0, 2], [3, 5]]),
        ("C++ by New\r\n York", "C++", "New York", [[0, 3], [7, 17]]),
        ("Indians flew to St . Louis", "India", "st._louis", [[0, 5], [16, 26]]),
        ("Bogota\u0301 and O’Hare", "Bogotá", "O'Hare", [[0, 7], [12, 18]]),
        ("גר בלונדון עדה", "עדה", "לונדון", [[11, 14], [4, 10]]),
    ],
)
def test_names_are_placed(text, head, tail, spans):
    given = {"text": text, "head": head, "tail": tail}
    assert [entity["pos"] for entity in pairs_of(given).entities[0]] == spans
    assert [row[side]["pos"] for row in read_rows([given]) for side in "ht"] == spans


@given(st.lists(st.sampled_from(["a", "b", "ab"]), min_size=2).filter(lambda words: {"a", "b"} <= set(words)))
def test_names_that_recur_are_placed_nearest_each_other(words):
    text = " ".join(words)
    starts = {word: [i for i in range(len(text)) if f" {text} "[i : i + 3] == f" {word} "] for word in "ab"}
    head, tail = pairs_of({"text": text, "head": "a", "tail": "b"}).entities[0]
    assert abs(head["pos"][0] - tail["pos"][0]) == min(abs(a - b) for a in starts["a"] for b in starts["b"])
