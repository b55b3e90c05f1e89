"""OpenNRE's JSON lines, which are also this package's own rows. `text` counts characters and `token` tokens."""

from typing import Any

from hf_sslre.data.reading.formats.table import Table
from hf_sslre.data.reading.passage import Passage


class OpenNRE(Table):
    def fits(self) -> bool:
        return self.columns.get("head") == "h" and isinstance(self.first_value("h"), dict)

    def prepare(self) -> None:
        self.offsets = "characters" if "text" in self.columns else "tokens"
        self._annotated = "anno_relation_list" in self.names and "relation" not in self.chosen
        if self._annotated:
            self.columns["relation"] = "anno_relation_list"
        super().prepare()

    def expects_tags(self) -> bool:
        return not self.fits() and super().expects_tags()

    def parse(self, record: Any) -> Passage:
        """The annotators' labels replace the distant one, which passes through as `original_relation`."""
        if self._annotated and isinstance(record, dict) and not record.get("anno_relation_list"):
            record = record | {"anno_relation_list": record.get("relation")}
        return super().parse(record)
