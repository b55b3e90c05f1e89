"""SENT's and ARNOR's JSON: `sentence`, and a `head` and `tail` with `word` and an inclusive token span."""

from hf_sslre.data.reading.formats.table import Table


class Sent(Table):
    offsets = "tokens-inclusive"

    def fits(self) -> bool:
        head = self.first_value("head")
        return "sentence" in self.names and isinstance(head, dict) and {"word", "pos"} <= head.keys()
