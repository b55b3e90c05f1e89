"""The whole road on the synthetic sample, from no labels: schema, label, audit, check, train, extract."""

import logging
from collections.abc import Iterator
from itertools import islice

from hf_sslre.audit.folder import REPORT
from hf_sslre.audit.labels import run_audit
from hf_sslre.audit.summary import format_summary
from hf_sslre.data.reading import read_rows
from hf_sslre.data.rows import mention_key
from hf_sslre.data.sample import write_sample
from hf_sslre.data.writing import write_rows
from hf_sslre.files import StrPath, claim_folder
from hf_sslre.inference.predictor import Predictor
from hf_sslre.inference.triples import extract_triples
from hf_sslre.labelling.voting import label_rows
from hf_sslre.metrics.tables import format_scores
from hf_sslre.review.exporting import REVIEW
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.setup import CPU_ENCODER
from hf_sslre.training.trainer import SSLRETrainer

_SHOWN, _CHECKED = 5, 40


def run_demo(output: StrPath, encoder: str | None = None, overwrite: bool = False) -> Iterator[str]:
    """Yield what each step has to show. Every file stays in `output`."""
    encoder = encoder or CPU_ENCODER
    with claim_folder(output, overwrite) as folder:
        logging.disable(logging.INFO)  # The sample's aligned rows play no part here.
        try:
            sample = write_sample(folder / "sample")
        finally:
            logging.disable(logging.NOTSET)
        schema, entities = sample / "schema.json", sample / "entities.tsv"
        yield f"1. Schema. No labels: only synthetic text, a knowledge base and {schema}:\n{schema.read_text()}"

        rows = label_rows(sample / "corpus.txt", schema, names=entities, kb=sample / "kb.tsv", entailment=True)
        write_rows(rows, folder / "labelled.jsonl", overwrite)
        yield f"2. Label. Entailment and the knowledge base voted on {len(rows):,} pairs: {folder / 'labelled.jsonl'}."

        audit = run_audit(rows, output=folder / "audit", overwrite=overwrite, encoder=encoder, review=_CHECKED)
        yield f"\n3. Audit. The report is {folder / 'audit' / REPORT}.\n{format_summary(audit.summary)}"

        truth = {mention_key(row): row["relation"] for row in read_rows(sample / "corpus.gold.jsonl")}
        asked = list(read_rows(folder / "audit" / REVIEW))
        checked = [row | {"relation": truth[mention_key(row)]} for row in asked]
        write_rows(checked, folder / "checked.jsonl", overwrite)
        corrected = sum(before != after for before, after in zip(asked, checked, strict=True))
        yield (
            f"\n4. Check. The audit chose {len(asked)} rows for a person to check. Here the sample's true labels "
            f"answer, and correct {corrected}: {folder / 'checked.jsonl'}."
        )

        args = SSLRETrainingArguments(str(folder / "model"), num_train_epochs=2, save_strategy="no")
        trainer = SSLRETrainer(encoder, args, train_dataset=rows, checked=checked)
        trainer.train()
        trainer.save_model()
        predictor = Predictor(folder / "model")
        yield "\n5. Train. Scores on clean synthetic rows about other entities:"
        yield format_scores(predictor.evaluate(list(read_rows(sample / "test.jsonl"))))

        yield f"\n6. Extract. The best triples in {sample / 'story.txt'}:"
        for triple in islice(extract_triples(predictor, sample / "story.txt", names=entities), _SHOWN):
            yield f"{triple['head']['name']} | {triple['relation']} | {triple['tail']['name']} ({triple['score']:.2f})"
