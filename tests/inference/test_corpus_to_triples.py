from functools import partial

from examples import corpus_to_triples
from hf_sslre import extract_triples


def test_the_example_prints_triples_with_their_sentences(tiny_encoder, tmp_path, capsys, monkeypatch):
    # So short a training leaves no relation ahead of the negative label.
    monkeypatch.setattr(corpus_to_triples, "extract_triples", partial(extract_triples, threshold=0))
    corpus_to_triples.main([str(tmp_path), "--encoder", tiny_encoder, "--epochs", "0.1"])
    lines = capsys.readouterr().out.splitlines()
    story = (tmp_path / "sample/story.txt").read_text()
    assert len(lines) > 10
    for triple, sentence in zip(lines[::2], lines[1::2], strict=True):
        head, _, tail = triple[6:].split(" | ")
        assert head in sentence and tail in sentence and sentence.strip() in story
