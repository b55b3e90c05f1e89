"""Audit a file, remove the flagged labels, and train on the result.

python examples/audit_then_retrain.py train.jsonl my-model
"""

import argparse

from hf_sslre import SSLRETrainer, SSLRETrainingArguments, audit_labels


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("output")
    parser.add_argument("--encoder")
    options = parser.parse_args(argv)

    audited = audit_labels(options.file, encoder=options.encoder)
    for row in audited.sort("noise_score", reverse=True).take(5):
        print(f"{row['noise_score']:.2f}  {row['relation']} -> {row['suggested']}  {row['text']}")

    # A flagged row loses its label, and training still learns from its text.
    corrected = [row | {"relation": None, "votes": []} if row["flagged"] else row for row in audited]
    args = SSLRETrainingArguments(options.output)
    trainer = SSLRETrainer(options.encoder, args, train_dataset=corrected)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
