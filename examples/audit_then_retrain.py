"""Audit a file, take the suggestion for each flagged row, and train on the result.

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

    # `suggested` is the given label wherever the row is not flagged.
    corrected = audited.remove_columns("relation").rename_column("suggested", "relation")
    args = SSLRETrainingArguments(options.output, method="supervised")
    trainer = SSLRETrainer(options.encoder, args, train_dataset=corrected)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
