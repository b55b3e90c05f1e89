"""Two synthetic rows, written in every format."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

FACTS = [
    ("Zoë Quill , a poet , was born in Tarford .", "Zoë Quill", "Tarford", "born_in"),
    ("Since 1990 Velora Labs has employed Bram , a chemist .", "Bram", "Velora Labs", "works_for"),
]


def characters(text, name):
    return [text.index(name), text.index(name) + len(name)]


def tokens(text, name, inclusive=False):
    start = len(text[: text.index(name)].split())
    return [start, start + len(name.split()) - inclusive]


def row(text, head, tail, label=None, /, **others):
    entities = {side: {"name": name, "pos": characters(text, name)} for side, name in (("h", head), ("t", tail))}
    return {"text": text, **entities, **({"relation": label} if label else {}), **others}


ROWS = [row(*fact) for fact in FACTS]


def core(rows):
    """Without ids, types and the columns that pass through."""
    return [
        {"text": given["text"], "relation": given["relation"]}
        | {side: {key: given[side][key] for key in ("name", "pos")} for side in "ht"}
        for given in rows
    ]


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append(cells)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), file)
    return file.getvalue()


def tagged(text, head, tail, tags=("<e1>", "</e1>", "<e2>", "</e2>")):
    return text.replace(head, tags[0] + head + tags[1]).replace(tail, tags[2] + tail + tags[3])


def each(write):
    return [write(*fact) for fact in FACTS]


def _opennre_tokens(inclusive):
    def record(text, head, tail, label):
        h, t = ({"name": name, "pos": tokens(text, name, inclusive)} for name in (head, tail))
        return {"token": text.split(), "h": h, "t": t, "relation": label}

    return json_lines(each(record))


def _fewrel(text, head, tail, label):
    h, t = ([name.lower(), "Q1", [list(range(*tokens(text, name)))]] for name in (head, tail))
    return label, [{"tokens": text.split(), "h": h, "t": t}]


def _tacred(text, head, tail, label):
    ends = [*tokens(text, head, inclusive=True), *tokens(text, tail, inclusive=True)]
    spans = dict(zip(("subj_start", "subj_end", "obj_start", "obj_end"), ends, strict=True))
    return {"id": "a1", "relation": label, "token": text.split(), **spans, "subj_type": "PERSON", "obj_type": "MISC"}


def _sent(text, head, tail, label):
    h, t = ({"type": "MISC", "word": name, "pos": tokens(text, name, inclusive=True)} for name in (head, tail))
    return {"head": h, "tail": t, "sentence": text, "relation": label}


def _spert(text, head, tail, label):
    spans = [tokens(text, name) for name in (tail, head)]
    entities = [{"type": "Thing", "start": start, "end": end} for start, end in spans]
    return {"tokens": text.split(), "entities": entities, "relations": [{"type": label, "head": 1, "tail": 0}]}


def _cotype(text, head, tail, label):
    entities = [{"start": rank, "label": "MISC", "text": name} for rank, name in enumerate((head, tail))]
    mention = {"em1Text": head, "em2Text": tail, "label": label}
    return {"sentText": text, "relationMentions": [mention], "entityMentions": entities}


def _gids(text, head, tail, label):
    joined = [name.replace(" ", "_") for name in (head, tail)]
    text = text.replace(head, joined[0]).replace(tail, joined[1])
    return "\t".join(["/m/1", "/m/2", *joined, label, f"{text} ###END### \n"])


def _spans(text, head, tail, unit=characters, **options):
    return [unit(text, name, **options) for name in (head, tail)]


def _doccano(text, head, tail, label):
    spans = enumerate(_spans(text, head, tail), start=7)
    entities = [{"id": n, "label": "X", "start_offset": start, "end_offset": end} for n, (start, end) in spans]
    return {"text": text, "entities": entities, "relations": [{"id": 1, "from_id": 7, "to_id": 8, "type": label}]}


def regions(text, head, tail, kinds=("X", "X")):
    return [
        {"id": key, "type": "labels", "value": {"start": start, "end": end, "text": text[start:end], "labels": [kind]}}
        for key, (start, end), kind in zip("ab", _spans(text, head, tail), kinds, strict=True)
    ]


def _label_studio(text, head, tail, label):
    arrow = {"type": "relation", "from_id": "b", "to_id": "a", "direction": "left", "labels": [label]}
    return {"id": 1, "data": {"body": text}, "annotations": [{"result": [*regions(text, head, tail), arrow]}]}


def _prodigy(text, head, tail, label):
    h, t = ({"start": start, "end": end, "token_start": 0, "label": "X"} for start, end in _spans(text, head, tail))
    relation = {"head": 0, "child": 1, "head_span": h, "child_span": t, "label": label}
    return {"text": text, "tokens": [{"text": "a"}], "spans": [h, t], "relations": [relation], "answer": "accept"}


def _docred(text, head, tail, label):
    words, second = text.split(), tokens(text, max(head, tail, key=text.index))[0]
    vertices = [
        [{"sent_id": int(start >= second), "pos": [start % second, end - second * (start >= second)], "type": "X"}]
        for start, end in _spans(text, head, tail, tokens)
    ]
    return {"sents": [words[:second], words[second:]], "vertexSet": vertices, "labels": [{"h": 0, "t": 1, "r": label}]}


def _dygie():
    sentences, relations = [], []
    for text, head, tail, label in FACTS:
        h, t = _spans(text, head, tail, tokens, inclusive=True)
        relations.append([[*(at + sum(map(len, sentences)) for at in h + t), label]])
        sentences.append(text.split())
    ner = [[[*found[:2], "X"], [*found[2:4], "X"]] for (found,) in relations]
    return {"doc_key": "d", "sentences": sentences, "ner": ner, "relations": relations}


def _one_sentence(text, head, tail, label):
    h, t = _spans(text, head, tail, tokens, inclusive=True)
    return {"sentence": text.split(), "ner": [[*h, "X"], [*t, "X"]], "relations": [[*h, *t, label]]}


def _glirel(text, head, tail, label):
    h, t = ({"mention": name, "position": tokens(text, name, inclusive=True)} for name in (head, tail))
    ner = [[*entity["position"], "X", entity["mention"]] for entity in (h, t)]
    return {"tokenized_text": text.split(), "ner": ner, "relations": [{"head": h, "tail": t, "relation_text": label}]}


def _rebel(text, head, tail, label):
    h, t = (
        {"uri": f"Q{len(name)}", "surfaceform": name, "boundaries": characters(text, name)} for name in (head, tail)
    )
    triple = {"subject": h, "predicate": {"uri": "P1", "surfaceform": label, "boundaries": None}, "object": t}
    return {"text": text, "entities": [h, t], "triples": [triple]}


def _tplinker(text, head, tail, label):
    spans = dict(zip(("subj_char_span", "obj_char_span"), _spans(text, head, tail), strict=True))
    entities = [{"text": name, "char_span": characters(text, name), "tok_span": [0, 1]} for name in (head, tail)]
    relation = {"subject": head, "object": tail, "predicate": label, "subj_tok_span": [0, 1], **spans}
    return {"text": text, "entity_list": entities, "relation_list": [relation]}


def _bigbio(text, head, tail, label):
    entities = [{"id": n, "type": "X", "text": [n], "offsets": [characters(text, n)]} for n in (head, tail)]
    passages = [{"text": [text], "offsets": [[0, len(text)]]}]
    return {
        "passages": passages,
        "entities": entities,
        "relations": [{"type": label, "arg1_id": head, "arg2_id": tail}],
    }


def _wrench(text, head, tail, label):
    spans = dict(zip(("span1", "span2"), _spans(text, head, tail), strict=True))
    return head, {
        "label": label,
        "data": {"text": text, "entity1": head, "entity2": tail, **spans},
        "weak_labels": [-1, 3],
    }


def _pubtator(text, head, tail, label):
    title, abstract = text.split(" ", 1)
    mentions = ["\t".join(map(str, [len(text), *characters(text, n), n, "X", f"D{len(n)}|D0"])) for n in (head, tail)]
    lines = [f"{len(text)}|t|{title}", f"{len(text)}|a|{abstract}", *mentions]
    return "\n".join([*lines, f"{len(text)}\t{label}\tD{len(head)}\tD{len(tail)}\n\n"])


def brat(text, head, tail, label):
    (a, b), (c, d) = _spans(text, head, tail)
    return f"T1\tX {a} {b}\t{head}\nT2\tX {c} {d}\t{tail}\nA1\tSure T1\nR1\t{label} Arg1:T1 Arg2:T2\t\n"


def _hub_fewrel(text, head, tail, label):
    h, t = (
        {"text": name.lower(), "type": "Q1", "indices": [list(range(*tokens(text, name)))]} for name in (head, tail)
    )
    return {"relation": label, "tokens": text.split(), "head": h, "tail": t}


NAMED = [["Sentence", "Entity 1", "Entity 2", "Label"], *FACTS]
_PADDED = ("<e1> ", " </e1>", "<e2> ", " </e2>")
_BRACKETS = ("[HEAD]", "[/HEAD]", "[TAIL]", "[/TAIL]")

LAYOUTS = {
    "opennre": json_lines(ROWS),
    "opennre tokens": _opennre_tokens(inclusive=False),
    "opennre inclusive tokens": _opennre_tokens(inclusive=True),
    "pretty objects": "\n".join(json.dumps(given, indent=2, sort_keys=True) for given in ROWS),
    "pretty array": json.dumps(ROWS, indent=2),
    "wrapped": json.dumps({"version": 1, "data": ROWS}),
    "pandas columns": json.dumps({name: dict(enumerate(given[name] for given in ROWS)) for name in ROWS[0]}),
    "lists by column": json.dumps({name: [given[name] for given in ROWS] for name in ROWS[0]}),
    "semeval": "".join(each(lambda s, h, t, r: f'7\t"{tagged(s, h, t)}"\r\n{r}\r\nComment: x\r\n\r\n')),
    "kbp37": "".join(each(lambda s, h, t, r: f'7\t" {tagged(s, h, t, _PADDED)} "\n{r}\n\n\n')),
    "fewrel": json.dumps(dict(each(_fewrel))),
    "tacred": json.dumps(each(_tacred)),
    "sent": json.dumps(each(_sent)),
    "spert": json.dumps(each(_spert)),
    "triple_list": json.dumps(each(lambda s, h, t, r: {"text": s, "triple_list": [[h, r, t]]})),
    "spo_list": json_lines(
        each(lambda s, h, t, r: {"text": s, "spo_list": [{"subject": h, "predicate": r, "object": t}]})
    ),
    "relation last": json.dumps(dict(each(lambda s, h, t, r: (s, [[h, t, r]]))), indent=1),
    "doccano": json_lines(each(_doccano)),
    "label-studio": json.dumps(each(_label_studio)),
    "prodigy": json_lines(each(_prodigy)),
    "docred": json.dumps(each(_docred)),
    "dygie": json_lines([_dygie()]),
    "spans": json_lines(each(_one_sentence)),
    "glirel": json_lines(each(_glirel)),
    "rebel": json_lines(each(_rebel)),
    "tplinker": json.dumps(each(_tplinker)),
    "bigbio": json_lines(each(_bigbio)),
    "wrench": json.dumps(dict(each(_wrench))),
    "pubtator": "".join(each(_pubtator)),
    "fewrel on the Hub": parquet(each(_hub_fewrel)),
    "duie": json_lines(
        each(lambda s, h, t, r: {"text": s, "spo_list": [{"subject": h, "predicate": r, "object": {"@value": t}}]})
    ),
    "triples under any key": json_lines(
        each(lambda s, h, t, r: {"sent": s, "source": "web", "gold": [[h.replace(" ", "_"), r, f'"{t}"@en']]})
    ),
    "triples as strings": json_lines(each(lambda s, h, t, r: {"text": s, "tripleset": [f"{h} | {r} | {t}"]})),
    "lists of columns": json_lines(
        each(lambda s, h, t, r: {"text": s, "relations": {"head": [h], "tail": [t], "type": [r]}})
    ),
    "arguments": json_lines(
        each(lambda s, h, t, r: {"text": s, "relations": [{"type": r, "args": [{"text": h}, {"text": t}]}]})
    ),
    "ids beside names": json_lines(
        each(lambda s, h, t, r: {"sent": s, "sub": "Q1", "obj": "Q2", "sub_label": h, "obj_label": t, "rel_label": r})
    ),
    "records under their ids": json.dumps(dict(enumerate(ROWS))),
    "cotype": json_lines(each(_cotype)),
    "gids": "".join(each(_gids)),
    "deepke": table(
        [
            ["sentence", "relation", "head", "head_offset", "tail", "tail_offset"],
            *each(lambda s, h, t, r: [s, r, h, s.index(h), t, s.index(t)]),
        ]
    ),
    "spans alone": json_lines(
        each(lambda s, h, t, r: {"text": s, "label": r, "hpos": characters(s, h), "tpos": characters(s, t)})
    ),
    "csv": table(NAMED),
    "csv from pandas": table([list(ROWS[0]), *(given.values() for given in ROWS)]),
    "tagged csv": table([["id", "text", "label"], *each(lambda s, h, t, r: [1, tagged(s, h, t), r])]),
    "tagged tsv": "id\ttext\tlabel\n" + "".join(each(lambda s, h, t, r: f"1\t{tagged(s, h, t)}\t{r}\n")),
    "tagged without header": "".join(each(lambda s, h, t, r: f"{tagged(s, h, t, _BRACKETS)}\t{r}\n")),
    "excel": workbook(notes=[["Made by a script"]], rows=[["Sentences"], [], *NAMED]),
    "parquet": parquet(ROWS),
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()
