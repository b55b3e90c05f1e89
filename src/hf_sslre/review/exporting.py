"""Write the rows of a review: as JSON lines, for a spreadsheet, and for Label Studio."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hf_sslre.data.rows import Row, labels_of
from hf_sslre.data.writing import json_line, write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.review.labels import DESIGN_COLUMNS

logger = logging.getLogger(__name__)

REVIEW = "review.jsonl"
SHEETS = ("review.csv", "review.xlsx")
TASKS, CONFIG = "label-studio-tasks.json", "label-studio-config.xml"
REVIEW_FILES = (REVIEW, *SHEETS, TASKS, CONFIG)
_ROLES = {"h": "head", "t": "tail"}


def write_review(rows: Sequence[Row], labels: Sequence[str], folder: Path) -> None:
    """`labels` are those that a reviewer may choose."""
    write_rows(rows, folder / REVIEW)
    columns = ("text", "h", "t", "relation", "suggested", "row", *DESIGN_COLUMNS)
    for name in SHEETS:
        try:
            write_rows(({column: row.get(column) for column in columns} for row in rows), folder / name)
        except SSLREError as error:  # As for a text that no cell can hold. The audit's other files still serve.
            logger.warning("%s is not written: %s", name, error)
    (folder / TASKS).write_bytes(b"[\n" + b",".join(json_line(label_studio_task(row)) for row in rows) + b"]\n")
    several = any(len(labels_of(row)) > 1 for row in rows)
    (folder / CONFIG).write_bytes(label_studio_config(labels, several))


def label_studio_task(row: Row) -> dict[str, Any]:
    """The entities and the given label are a prediction, which Label Studio copies into the annotation."""
    regions = [
        {
            "id": role,
            "from_name": "entity",
            "to_name": "text",
            "type": "labels",
            "readonly": True,
            "value": {"start": row[side]["pos"][0], "end": row[side]["pos"][1], "text": row[side]["name"]}
            | {"labels": [role]},
        }
        for side, role in _ROLES.items()
    ]
    choice = {"id": "relation", "from_name": "relation", "to_name": "text", "type": "choices"}
    return {
        "data": {name: row[name] for name in ("text", "row", *DESIGN_COLUMNS)},
        "predictions": [
            {"model_version": "given", "result": [*regions, choice | {"value": {"choices": labels_of(row)}}]}
        ],
    }


def label_studio_config(labels: Sequence[str], several: bool) -> bytes:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    ElementTree.SubElement(view, "Header", value="Which relation does the text state from head to tail?")
    choice = "multiple" if several else "single-radio"
    choices = ElementTree.SubElement(view, "Choices", name="relation", toName="text", choice=choice, required="true")
    for label in labels:
        ElementTree.SubElement(choices, "Choice", value=label)
    entities = ElementTree.SubElement(view, "Labels", name="entity", toName="text")
    for role, colour in zip(_ROLES.values(), ("#2f5fd6", "#e0a100"), strict=True):
        ElementTree.SubElement(entities, "Label", value=role, background=colour)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="utf-8", xml_declaration=False) + b"\n"
