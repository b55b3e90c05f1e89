"""DeepKE's CSV and JSON: each name with the character at which it starts."""

from hf_sslre.data.reading.formats.table import Table


class DeepKE(Table):
    offsets = "characters"

    def fits(self) -> bool:
        return {"sentence", "head", "head_offset", "tail", "tail_offset"}.issubset(self.names)
