"""Tiny encoders and synthetic rows, built on the spot."""

import random
import string
from itertools import chain

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from hf_sslre import SSLRETrainingArguments

FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert"]
MORE_FAMILIES = ["electra", "albert", "camembert", "deberta-v2", "roformer"]
PHRASES = {
    "born_in": ["was born in", "is a native of"],
    "works_for": ["works for", "is employed by"],
    "founded": ["founded", "set up"],
    "NA": ["never saw", "wrote about"],
}
NAMES = [
    "ada",
    "ben",
    "cleo",
    "dan",
    "eve",
    "finn",
    "gus",
    "hana",
    "ivo",
    "jun",
    "kai",
    "lea",
    "max",
    "nia",
    "oto",
    "pia",
]
OPENINGS = ["", "today ", "we hear that ", "they say that ", "as you know , "]


def make_row(text, head, tail, relation=None):
    entities = {
        side: {"name": name, "pos": [text.index(name), text.index(name) + len(name)]}
        for side, name in (("h", head), ("t", tail))
    }
    return {"text": text, **entities, **({"relation": relation} if relation else {})}


def make_rows(count, noise=0.0, seed=0):
    """Rows whose label follows from a phrase. `gold` holds the label before the noise."""
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        gold = draw.choice(list(PHRASES))
        head, tail = draw.sample(NAMES, 2)
        text = f"{draw.choice(OPENINGS)}{head} {draw.choice(PHRASES[gold])} {tail} ."
        given = draw.choice([label for label in PHRASES if label != gold]) if draw.random() < noise else gold
        rows.append(make_row(text, head, tail, given) | {"gold": gold})
    return rows


def make_tokenizer():
    words = {word for text in [*NAMES, *OPENINGS, *chain(*PHRASES.values())] for word in text.split()}
    letters = string.ascii_lowercase + string.digits
    pieces = sorted(
        {*words, *letters, *string.punctuation, *(f"##{letter}" for letter in letters), *"北京是中国的首都"}
    )
    vocabulary = {token: index for index, token in enumerate(["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *pieces])}
    backend = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "pad", "sep", "unk", "mask")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=128, **names)


def save_encoder(folder, family="bert", auto_class=AutoModel, **overrides):
    tokenizer = make_tokenizer()
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    if family == "distilbert":
        sizes = {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}
    if family == "modernbert":
        sizes |= {"local_attention": 8, "global_attn_every_n_layers": 2, "cls_token_id": 0, "sep_token_id": 2}
    if family in ("electra", "albert"):
        sizes |= {"embedding_size": 16}
    if family == "deberta-v2":  # As in DeBERTa-v3.
        sizes |= {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
        sizes |= {"position_biased_input": False, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
    special = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    options = {"vocab_size": len(tokenizer), "max_position_embeddings": 130, "initializer_range": 0.1}
    torch.manual_seed(0)
    auto_class.from_config(AutoConfig.for_model(family, **options | special | sizes | overrides)).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder


def quick_arguments(folder, **settings):
    """Enough training for a tiny encoder to learn the phrases."""
    quick = {"learning_rate": 5e-3, "num_train_epochs": 3, "per_device_train_batch_size": 16, "head_rate_factor": 2}
    quiet = {"save_strategy": "no", "disable_tqdm": True, "bf16": False, "use_cpu": True}
    return SSLRETrainingArguments(output_dir=str(folder), **quick | quiet | settings)
