"""Fine-tune with the Trainer, in the style of the Transformers examples.

python examples/train_with_trainer.py --train_file train.jsonl --validation_file clean.jsonl --output_dir my-model
"""

from dataclasses import dataclass

from transformers import HfArgumentParser

from hf_sslre import SSLRETrainer, SSLRETrainingArguments, load_relations


@dataclass
class Inputs:
    train_file: str
    validation_file: str
    model_name_or_path: str | None = None
    descriptions: str | None = None


def main(argv: list[str] | None = None) -> None:
    inputs, args = HfArgumentParser((Inputs, SSLRETrainingArguments)).parse_args_into_dataclasses(argv)
    trainer = SSLRETrainer(
        inputs.model_name_or_path,
        args,
        train_dataset=load_relations(inputs.train_file),
        eval_dataset=load_relations(inputs.validation_file),
        descriptions=inputs.descriptions,
    )
    trainer.train()
    metrics = trainer.evaluate()
    trainer.save_model()
    trainer.log_metrics("eval", metrics)
    trainer.save_metrics("eval", metrics)


if __name__ == "__main__":
    main()
