"""From a corpus and a knowledge base to the triples of a new text, with no labelling by anyone.

python examples/corpus_to_triples.py work --encoder sentence-transformers/all-MiniLM-L6-v2

It runs on the package's synthetic sample. For your own data, change the four file names.
"""

import argparse
from pathlib import Path

from hf_sslre import SSLRETrainer, SSLRETrainingArguments, extract_triples
from hf_sslre.data.aligning.labelling import align_corpus
from hf_sslre.data.sample import write_sample
from hf_sslre.files import claim_folder


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new folder, for the sample and the model")
    parser.add_argument("--encoder", help="default: one that suits the hardware")
    parser.add_argument("--epochs", type=float, help="default: suits the number of rows")
    args = parser.parse_args(argv)
    with claim_folder(args.folder) as folder:
        sample = write_sample(folder / "sample")

    # A sentence that names both ends of a fact gets that fact's label, whether it states the fact or not.
    rows = list(align_corpus(sample / "corpus.txt", sample / "kb.tsv"))

    settings = SSLRETrainingArguments(str(args.folder / "model"), num_train_epochs=args.epochs, save_strategy="no")
    trainer = SSLRETrainer(args.encoder, settings, train_dataset=rows)
    trainer.train()
    trainer.save_model()

    # The story is about entities that the knowledge base does not know.
    for triple in extract_triples(settings.output_dir, sample / "story.txt", names=sample / "names.txt"):
        print(f"{triple['score']:.2f}  {triple['head']['name']} | {triple['relation']} | {triple['tail']['name']}")
        print(f"      {triple['sentences'][0]['text']}")


if __name__ == "__main__":
    main()
