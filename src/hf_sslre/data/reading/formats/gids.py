"""GIDS and Lin et al.'s NYT: no header; head id, tail id, head, tail, label, and a text that ends in ###END###."""

from typing import Any

from hf_sslre.data.reading.formats.table import Table
from hf_sslre.data.reading.passage import Passage

_END = "###END###"
_COLUMNS = {"head_id": "1", "tail_id": "2", "head": "3", "tail": "4", "relation": "5", "text": "6"}


class Gids(Table):
    def fits(self) -> bool:
        return any(str(self.first_value(column)).rstrip().endswith(_END) for column in ("6", "7"))

    def prepare(self) -> None:
        self.columns, self.text_column = _COLUMNS, _COLUMNS["text"]
        super().prepare()

    def parse(self, record: Any) -> Passage:
        passage = super().parse(record)
        passage.text = passage.text.rstrip().removesuffix(_END).rstrip()
        if passage.other_columns.get("7") == _END:
            del passage.other_columns["7"]
        # Underscores mark which words are the entity. Spaces take their place once that has served to find it.
        passage.underscores_join_names = True
        return passage
