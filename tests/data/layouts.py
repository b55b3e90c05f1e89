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
