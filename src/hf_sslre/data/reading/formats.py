"""The known formats: how each is recognised, how it counts offsets, and how its records map onto a reader's."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

from hf_sslre.data.reading.fields import list_in, text_column_among
from hf_sslre.data.reading.readers import DocumentReader, PairReader, Reader, Sample
from hf_sslre.data.reading.sources import Keyed, usable
from hf_sslre.data.rows import MAX_TEXT_CHARACTERS, FieldError, brief
from hf_sslre.errors import SSLREError
from hf_sslre.model.spans_sslre import closest_pair, find_name, stripped

_GIDS_END = "###END###"


class Format(NamedTuple):
    fits: Callable[[Sample], object]
    reader: Callable[[Sample], Reader] = PairReader
    convert: Callable[[Any], Iterable[Any]] | None = None
    # How the format usually counts, beside a text and beside tokens. Unless "given", evidence overrules it.
    offsets: str | None = None
    token_offsets: str | None = None
    certainty: str = "usual"  # As for `Placer`.

    def converted(self, record: Any) -> list[Any]:
        try:
            return list(self.convert(usable(record))) if self.convert else [usable(record)]
        except SSLREError:
            raise
        except KeyError as error:
            raise FieldError(str(error.args[0]), "is missing") from None
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise SSLREError(f"is not laid out like the format's other records: {brief(str(error))}") from None


def _fewrel(record: Any) -> Iterator[Any]:
    record = record.value | {"relation": record.key} if isinstance(record, Keyed) else dict(record)
    if _has_keys(record.get("head"), "indices"):  # The Hub's copy, whose `type` is the id.
        for side in ("head", "tail"):
            record[side] = {"id" if key == "type" else key: value for key, value in record[side].items()}
    for side in "ht" if "head" not in record else "":
        if not _is_fewrel_entity(record.get(side)):
            raise FieldError(side, f"expected [name, id, [[token numbers]]], not {brief(record.get(side))}")
        record[side] = dict(zip(("name", "id", "indices"), record[side], strict=True))
    yield record


def _is_fewrel_entity(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and isinstance(value[2], list) and bool(value[2])


def _gids(record: Any) -> Iterator[Any]:
    text = record["6"].rstrip().removesuffix(_GIDS_END).strip()
    head, tail = {"name": record["3"], "id": record["1"]}, {"name": record["4"], "id": record["2"]}
    # Underscores mark which words are the entity. Spaces take their place once that has served to find it.
    if all(found := [find_name(side["name"], text) for side in (head, tail)]):
        spans = closest_pair(*found)
        for name in sorted((text[start:end] for start, end in spans), key=len, reverse=True):
            text = text.replace(name, name.replace("_", " "))
        head["pos"], tail["pos"] = (stripped(text, *span) for span in spans)
    others = {name: value for name, value in record.items() if name not in "123456" and value != _GIDS_END}
    yield {"text": text, "head": head, "tail": tail, "relation": record["5"]} | others


def _cotype(record: Any) -> Iterator[Any]:
    """An entity's `start` is its rank in the list, not an offset."""
    yield record | {"entityMentions": [entity | {"start": None} for entity in record.get("entityMentions") or ()]}


def _triples(record: Any) -> Iterator[Any]:
    yield {"text": record.key, "triples": record.value} if isinstance(record, Keyed) else record


def _wrench(record: Any) -> Iterator[Any]:
    row = _without(record, "data weak_labels") | (record.get("data") or {})
    for side, number in (("head", "1"), ("tail", "2")):
        if f"span{number}" in row:
            row[side] = {"name": row.pop(f"entity{number}", None), "pos": row.pop(f"span{number}")}
    weak = enumerate(list_in(record["weak_labels"], "weak_labels"))
    yield row | {"votes": [{"source": f"lf-{index}", "label": label} for index, label in weak if label != -1]}


def _docred(record: Any) -> Iterator[Any]:
    """Facts hold between entities, each of which has several mentions."""
    starts = list(accumulate(map(len, record["sents"]), initial=0))
    entities = [
        {
            "type": mentions[0].get("type"),
            "mentions": [[starts[m["sent_id"]] + at for at in m["pos"]] for m in mentions],
        }
        for mentions in (list_in(vertex, "vertexSet") for vertex in record["vertexSet"])
    ]
    tokens = list(chain.from_iterable(record["sents"]))
    document = {"tokens": tokens, "entities": entities, "relations": record.get("labels") or []}
    yield _without(record, "sents vertexSet labels") | document


def _dygie(record: Any) -> Iterator[Any]:
    """A document's offsets run on from sentence to sentence."""
    shared = {name: value for name, value in record.items() if not isinstance(value, list)}
    start = 0
    for index, tokens in enumerate(record["sentences"]):
        entities = [[e[0] - start, e[1] - start, e[2]] for e in (record["ner"][index] if record.get("ner") else ())]
        relations = [[*(at - start for at in each[:4]), each[4]] for each in record["relations"][index]]
        if tokens:
            yield shared | {"tokens": tokens, "entities": entities, "relations": relations}
        start += len(tokens)


def _has_spans_in_lists(sample: Sample) -> bool:
    item = sample.first_item(sample.relations_column)
    return isinstance(item, list) and len(item) >= 5


def _prodigy(record: Any) -> Iterator[Any]:
    def entity(span: Any) -> dict[str, Any]:
        return {"start": span["start"], "end": span["end"], "type": span.get("label")}

    if record.get("answer", "accept") == "accept":
        relations = [
            {"head": entity(each["head_span"]), "tail": entity(each["child_span"]), "type": each["label"]}
            for each in record.get("relations") or ()
        ]
        kept = {key: value for key, value in _without(record, "tokens spans answer").items() if key[0] != "_"}
        yield kept | {"entities": [entity(span) for span in record.get("spans") or ()], "relations": relations}


def _label_studio(task: Any) -> Iterator[Any]:
    """A record for each annotation. Either arrows carry the labels, or a choice does, for a head and a tail region."""
    done = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        results = annotation["result"]
        entities = [
            {"id": each["id"], "type": next(iter(value.get("labels") or ()), None)}
            | {key: value.get(key) for key in ("start", "end", "text")}
            for each in results
            if (value := each.get("value") or {}).get("start") is not None
        ]
        relations = []
        for each in (each for each in results if each["type"] == "relation"):
            forward = [each["from_id"], each["to_id"]]
            ways = {"left": [forward[::-1]], "bi": [forward, forward[::-1]]}.get(each.get("direction"), [forward])
            relations += [{"head": head, "tail": tail, "type": _one(each.get("labels"))} for head, tail in ways]
        roles = {str(entity["type"]).lower(): entity for entity in entities}
        if len(entities) == 2 and roles.keys() == {"head", "tail"}:
            choices = [label for each in results if each["type"] == "choices" for label in each["value"]["choices"]]
            ends = {side: entity["id"] for side, entity in roles.items()}
            relations = relations or [ends | {"type": _one(choices)}]
            entities = [entity | {"type": None} for entity in entities]
        data = task["data"]
        texts = [name for name, value in data.items() if isinstance(value, str)]
        column = text_column_among(tuple(texts)) or max(texts, key=lambda name: len(data[name]), default="text")
        kept = {f"original_{name}" if name in ("entities", "relations") else name: data[name] for name in data}
        yield {"text": kept.pop(column), **kept, "entities": entities, "relations": relations}


def _bigbio(record: Any) -> Iterator[Any]:
    text = ""
    for passage in list_in(record["passages"], "passages"):
        for (start, _), words in zip(passage["offsets"], passage["text"], strict=True):
            text = text.ljust(min(start, MAX_TEXT_CHARACTERS)) + words
    entities = [
        {"id": each["id"], "type": each["type"], "name": " ".join(each["text"]), "pos": each["offsets"]}
        for each in list_in(record["entities"], "entities")
    ]
    yield _without(record, "passages events coreferences") | {"text": text, "entities": entities}


def _one(labels: Any) -> Any:
    return labels[0] if labels and len(labels) == 1 else labels


def _without(record: Any, names: str) -> dict[str, Any]:
    left_out = names.split()
    return {name: value for name, value in record.items() if name not in left_out}


def _has_triples(sample: Sample) -> object:
    first = sample.records[0]
    if isinstance(first, Keyed):
        return isinstance(first.value, list) and isinstance(first.value[0], list)
    return sample.relations_column


def _has_keys(value: Any, keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys.split())


def _never(sample: Sample) -> bool:
    """For formats of plain text, which are recognised before there are records."""
    return False


_document = partial(Format, reader=DocumentReader)
# Tried in this order.
FORMATS = {
    "semeval": Format(_never, partial(PairReader, tagged=True)),
    "brat": _document(_never, offsets="characters"),
    "pubtator": _document(_never, offsets="characters"),
    "fewrel": Format(
        lambda s: _is_fewrel_entity(s.first("h")) or _has_keys(s.first("head"), "indices"),
        convert=_fewrel,
        offsets="tokens",
        certainty="given",
    ),
    "gids": Format(lambda s: any(str(s.first(n)).rstrip().endswith(_GIDS_END) for n in "67"), convert=_gids),
    "wrench": Format(lambda s: isinstance(s.first_item("weak_labels"), int), convert=_wrench, offsets="characters"),
    "label-studio": _document(
        lambda s: isinstance(s.first("data"), dict) and (s.has("annotations") or s.has("completions")),
        convert=_label_studio,
        offsets="characters",
    ),
    "prodigy": _document(
        lambda s: _has_keys(s.first_item("relations"), "child_span") or s.has("spans relations answer"),
        convert=_prodigy,
        offsets="characters",
        certainty="specified",
    ),
    "docred": _document(lambda s: s.has("sents vertexSet"), convert=_docred, offsets="tokens", certainty="given"),
    "bigbio": _document(lambda s: s.has("passages entities relations"), convert=_bigbio, offsets="characters"),
    "cotype": _document(lambda s: s.has("relationMentions"), convert=_cotype),
    "dygie": _document(
        lambda s: s.has("sentences relations") and isinstance(s.first_item("sentences"), list),
        convert=_dygie,
        offsets="tokens-inclusive",
        certainty="given",
    ),
    "spans": _document(_has_spans_in_lists, token_offsets="tokens-inclusive"),
    "glirel": _document(lambda s: s.has("tokenized_text relations"), offsets="tokens-inclusive"),
    "doccano": _document(
        lambda s: _has_keys(s.first_item("entities"), "start_offset") and s.relations_column, offsets="characters"
    ),
    "spert": _document(lambda s: s.has("entities relations") and s.relations_column, token_offsets="tokens"),
    "triples": _document(_has_triples, convert=_triples),
    "tacred": Format(lambda s: s.has("token subj_start subj_end obj_start obj_end"), offsets="tokens-inclusive"),
    "sent": Format(lambda s: s.has("sentence") and _has_keys(s.first("head"), "word pos"), offsets="tokens-inclusive"),
    "opennre": Format(
        lambda s: isinstance(s.first("h"), dict), offsets="characters", token_offsets="tokens", certainty="specified"
    ),
    "deepke": Format(lambda s: s.has("sentence head head_offset tail tail_offset"), offsets="characters"),
    "table": Format(lambda s: True),
}


def choose_format(sample: Sample) -> str:
    return next(name for name, layout in FORMATS.items() if layout.fits(sample))
