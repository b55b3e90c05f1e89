"""The entailment model as a voter."""

from collections.abc import Sequence

from hf_sslre.data.rows import Row
from hf_sslre.labelling.voters import Ballot
from hf_sslre.selection.sources.entailment import Entailment


def entailment_ballots(entailment: Entailment, rows: Sequence[Row], negative_label: str) -> list[Ballot]:
    """The best entailed relation if it is likelier than not, and else the negative label."""
    labels = list(entailment.schema)
    scores = entailment([row for row in rows for _ in labels], labels * len(rows)).reshape(len(rows), len(labels))
    return [
        {labels[best]: round(score, 3)} if score >= 0.5 else {negative_label: round(1 - score, 3)}
        for best, score in zip(scores.argmax(axis=1), scores.max(axis=1).tolist(), strict=True)
    ]
