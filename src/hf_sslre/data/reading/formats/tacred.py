"""TACRED-style JSON: `token`, `subj_start`, `subj_end`, `obj_start`, `obj_end`, with inclusive ends."""

from hf_sslre.data.reading.formats.table import Table


class Tacred(Table):
    offsets = "tokens-inclusive"

    def fits(self) -> bool:
        return {"token", "subj_start", "subj_end", "obj_start", "obj_end"}.issubset(self.names)
