"""The whole road on the synthetic sample: corpus and knowledge base, align, audit, train, extract."""

from collections.abc import Iterator
from itertools import islice

from hf_sslre.audit.folder import REPORT
from hf_sslre.audit.labels import run_audit
from hf_sslre.audit.summary import format_summary
from hf_sslre.data.reading import read_rows
from hf_sslre.data.sample import write_sample
from hf_sslre.files import StrPath, claim_folder
from hf_sslre.inference.predictor import Predictor
from hf_sslre.inference.triples import extract_triples
from hf_sslre.metrics.tables import format_scores
from hf_sslre.training.arguments import SSLRETrainingArguments
from hf_sslre.training.setup import CPU_ENCODER
from hf_sslre.training.trainer import SSLRETrainer

_SHOWN = 5


def run_demo(output: StrPath, encoder: str | None = None, overwrite: bool = False) -> Iterator[str]:
    """Yield what each step has to show. Every file stays in `output`."""
    encoder = encoder or CPU_ENCODER
    with claim_folder(output, overwrite) as folder:
        sample = write_sample(folder / "sample")
        rows = list(read_rows(sample / "train.jsonl"))
        yield f"1. Align. A synthetic corpus and knowledge base gave {len(rows):,} rows, some with a wrong label."

        audit = run_audit(rows, output=folder / "audit", overwrite=overwrite, encoder=encoder)
        yield f"\n2. Audit. The report is {folder / 'audit' / REPORT}.\n{format_summary(audit.summary)}"

        args = SSLRETrainingArguments(str(folder / "model"), num_train_epochs=3, save_strategy="no")
        trainer = SSLRETrainer(encoder, args, train_dataset=rows)
        trainer.train()
        trainer.save_model()
        predictor, test = Predictor(folder / "model"), list(read_rows(sample / "test.jsonl"))
        yield "\n3. Train. Scores on clean synthetic rows about other entities:"
        yield format_scores(predictor.evaluate(test)) + "\n"
        for row in predictor.predict(test[:: len(test) // _SHOWN][:_SHOWN]):
            yield row["text"]
            yield f"    {row['h']['name']} -> {row['t']['name']}: {row['prediction']} ({row['score']:.2f})"

        yield f"\n4. Extract. The best triples in {sample / 'story.txt'}:"
        triples = extract_triples(predictor, sample / "story.txt", names=sample / "names.txt")
        for triple in islice(triples, _SHOWN):
            yield f"{triple['head']['name']} | {triple['relation']} | {triple['tail']['name']} ({triple['score']:.2f})"
