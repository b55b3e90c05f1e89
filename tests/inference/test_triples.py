import csv
import itertools
import json

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre import Predictor, SSLREError, extract_triples
from hf_sslre.cli.main import main
from hf_sslre.data.aligning.corpus import Sentence
from hf_sslre.inference.candidates import candidates_in
from hf_sslre.inference.entities import EntityFinder

STORY = "ada founded ben .\r\n\r\ncleo never saw dan .\r\n\r\ntoday ada set\r\n   up ben .\r\n"
NAME_LINES = "\n".join(tiny.NAMES)


@pytest.fixture(scope="module")
def predictor(tiny_model):
    return Predictor(tiny_model)


@pytest.fixture
def extract(tiny_model, tmp_path, capsys):
    """Runs the command on a text, and gives its exit status and what it wrote."""

    def run(text, *options, names=NAME_LINES, file="text.txt"):
        (tmp_path / file).write_bytes(text.encode())
        (tmp_path / "names.txt").write_text(names)
        finding = [] if "--ner" in options else ["--names", str(tmp_path / "names.txt")]
        return main(["extract", tiny_model, str(tmp_path / file), *finding, *options]), capsys.readouterr()

    return run


def from_ada(triples):
    return [triple for triple in triples if triple["head"]["name"] == "ada"]


def test_findings_merge_into_a_triple_with_offsets_into_the_file(extract, predictor):
    status, output = extract(STORY)
    triples = [json.loads(line) for line in output.out.splitlines()]
    assert status == 0
    assert triples == list(extract_triples(predictor, STORY, names=tiny.NAMES))
    assert [triple["score"] for triple in triples] == sorted((triple["score"] for triple in triples), reverse=True)
    (triple,) = from_ada(triples)
    assert (triple["relation"], triple["tail"]) == ("founded", {"name": "ben"})
    first, second = triple["sentences"]
    assert triple["score"] == first["score"] > second["score"]
    for support in (first, second):
        assert STORY[support["start"] : support["end"]] == support["text"]
        assert (STORY[slice(*support["head"])], STORY[slice(*support["tail"])]) == ("ada", "ben")
    kept = from_ada(
        extract_triples(predictor, STORY, names=tiny.NAMES, threshold=(first["score"] + second["score"]) / 2)
    )
    assert kept[0]["sentences"] == [first]


@pytest.mark.parametrize("text", ["", "\n \n", "Nobody is named here. Nor here.", "only ada ."])
def test_a_text_without_pairs_gives_nothing(extract, tiny_tagger, caplog, text):
    for options in ([], ["--ner", tiny_tagger]):
        status, output = extract(text, *options)
        assert (status, output.out) == (0, "")
    assert "No sentence names two entities" in caplog.text


def test_csv_has_a_line_for_each_sentence_and_no_formula(extract, tmp_path):
    extract(
        STORY + "\n=x founded ben .", "--output", str(tmp_path / "out.csv"), "--threshold", "0", names="ada\nben\n=x"
    )
    with (tmp_path / "out.csv").open(newline="") as file:
        lines = list(csv.DictReader(file))
    assert {line["head"] for line in lines} == {"ada", "ben", "'=x"}
    ours = [line for line in lines if line["head"] == "ada"]
    assert {line["sentence"] for line in ours} == {"ada founded ben .", "today ada set\r\n   up ben ."}
    assert all(STORY[int(line["tail_start"]) : int(line["tail_end"])] == "ben" for line in ours)


@pytest.mark.parametrize("options", [["kg.rdf"], ["kg.XLSX"], ["kg.nt.gz"], ["kg.jsonl", "--csv"]])
def test_no_format_is_written_under_anothers_extension(extract, tmp_path, options):
    status, output = extract(STORY, "--output", str(tmp_path / options[0]), *options[1:])
    assert (status, (tmp_path / options[0]).exists()) == (1, False)
    assert "the extension chooses the format" in output.err


def test_lines_can_be_declared_sentences(extract):
    text = "ada founded ben\r\ncleo founded dan .\r\n"
    for options, expected in (([], {text.strip()}), (["--lines"], set(text.splitlines()))):
        triples = map(json.loads, extract(text, "--threshold", "0", *options)[1].out.splitlines())
        assert {support["text"] for triple in triples for support in triple["sentences"]} == expected


def test_a_tagger_finds_entities_to_the_end_of_a_long_sentence(predictor, tiny_tagger):
    text = "ada wrote about " + "we hear that " * 70 + "ben and pia ."

    def heads(**options):
        triples = extract_triples(predictor, text, ner=tiny_tagger, threshold=0, **options)
        return {tuple(triple["head"].values()) for triple in triples}

    assert heads() == {("ada", "PER"), ("ben", "PER"), ("pia", "LOC")}
    assert heads(entity_types=["per"]) == {("ada", "PER"), ("ben", "PER")}


def test_aliases_merge_under_their_entity(predictor):
    names = [{"name": "Ada", "aliases": "eve"}, {"name": "ben", "id": "Q1", "type": "firm", "aliases": ["dan"]}]
    triples = extract_triples(predictor, "ada founded ben .\neve set up dan .", names=names, ignore_case=True)
    (triple,) = [triple for triple in triples if triple["head"] == {"name": "Ada"}]
    assert triple["tail"] == {"name": "ben", "id": "Q1", "type": "firm"}
    assert len(triple["sentences"]) == 2


def test_documents_are_named_and_can_be_kept_apart(extract):
    corpus = '{"id": "x", "text": "ada founded ben ."}\n{"text": "ada set up ben ."}\n'
    for merge, documents in (("all", [{"x", 2}]), ("document", [{"x"}, {2}])):
        triples = from_ada(map(json.loads, extract(corpus, "--merge", merge, file="c.jsonl")[1].out.splitlines()))
        assert [{support["document"] for support in triple["sentences"]} for triple in triples] == documents


def test_an_endless_corpus_streams(predictor):
    numbers = itertools.count()
    triples = extract_triples(predictor, ("ada founded ben ." for _ in numbers), names=tiny.NAMES, merge="document")
    assert next(triples)["sentences"][0]["document"] == 1
    assert next(numbers) < 1000


def test_a_book_keeps_every_sentence(predictor):
    book = "ada founded ben .\n\nNothing happened for a long while after that, as you know.\n\n" * 3000
    (triple,) = from_ada(extract_triples(predictor, book, names=tiny.NAMES))
    assert len({support["start"] for support in triple["sentences"]}) == 3000


def test_fifty_entities_give_every_pair_and_a_long_list_stays_linear(predictor, caplog):
    names = [f"n{number}" for number in range(1000)]
    assert len(list(extract_triples(predictor, " , ".join(names[:50]), names=names, threshold=0))) == 50 * 49
    assert "is paired with" not in caplog.text
    text = " ".join(names[:200])
    ((_, pairs),) = candidates_in([(None, Sentence(text, 0, len(text)))], EntityFinder(None, names))
    assert sum(1 for _ in pairs) == 2 * sum(min(60, rest) for rest in range(200))
    assert "names 200 entities" in caplog.text


@given(st.lists(st.text(" \n\r\t\xa0", min_size=1, max_size=3), min_size=4, max_size=4))
def test_offsets_hold_under_any_white_space(gaps):
    text = "é{}New{}York{}is{}Big".format(*gaps)
    ((_, (pair, _)),) = candidates_in(
        [(None, Sentence(text, 7, 7 + len(text)))], EntityFinder(None, ["New York", "Big"])
    )
    document = " " * 7 + text
    assert document[pair.head.start : pair.head.end] == f"New{gaps[1]}York"
    assert document[pair.tail.start : pair.tail.end] == "Big"


def test_mistakes_get_advice(predictor, tiny_encoder, tiny_tagger, tmp_path):
    for options, message in [
        ({"ner": tiny_encoder}, "name a model that was trained to find entities"),
        ({"ner": tiny_tagger, "names": ["ada"]}, "only one of the two"),
        ({"ner": tiny_tagger, "entity_types": "PER,FIRM"}, "'FIRM'; there are: LOC, PER"),
        ({"names": []}, "holds no name"),
    ]:
        with pytest.raises(SSLREError, match=message):
            extract_triples(predictor, STORY, **options)
    with pytest.raises(SSLREError, match=r"absent\.txt: No such file"):
        list(extract_triples(predictor, tmp_path / "absent.txt", names=["ada"]))
    with pytest.raises(SSLREError, match="names a file, and a string is the text itself"):
        extract_triples(predictor, __file__, names=["ada"])
