"""Which view of a row best exposes SemEval's `Other` rows? Only training rows are scored.

python benchmarks/anomaly_search.py semeval/train.jsonl semeval/test.jsonl --cache DIR

The test file is read only so that the cached vectors are those that `hf-sslre study` uses.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from hf_sslre.audit.anomaly.representations import Representer, shared_vectors, text_parts
from hf_sslre.data.reading import read_rows

QUERIES = 4000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("test")
parser.add_argument("--cache", type=Path)
args = parser.parse_args()

train = list(read_rows(args.train))
representer = Representer([*train, *read_rows(args.test)], np.arange(len(train)), args.cache)
names = ["head", "tail", "between", "span", "sentence"]
embedded = representer.embed("sentence-transformers/all-MiniLM-L6-v2", names)
part = {name: vectors[: len(train)] for name, vectors in zip(names, embedded, strict=True)}
between = [text_parts(row)["between"] for row in train]
queries = np.random.default_rng(0).permutation(len(train))[:QUERIES]
outlier = [train[i]["relation"] == "Other" for i in queries]


def similarity(matrix):
    matrix = normalize(matrix)
    result = matrix[queries] @ matrix.T
    result = result.toarray() if hasattr(result, "toarray") else result
    result[np.arange(len(queries)), queries] = -9
    return result


def report(name, scores):
    print(f"{name:48} {roc_auc_score(outlier, scores):.3f}", flush=True)
    return rankdata(scores)


def knn(name, similarities):
    """The distance to the fifth neighbour, as PyOD's k-NN detector ranks it."""
    return report(name, -np.partition(similarities, -5, axis=1)[:, -5])


near = {name: similarity(matrix) for name, matrix in part.items()}
ranks = {name: knn(name, matrix) for name, matrix in near.items()}
report("number of words between the entities", [len(between[i].split()) for i in queries])
knn("head minus tail", similarity(part["head"] - part["tail"]))
knn("sentence, whitened", similarity(PCA(128, whiten=True, random_state=0).fit_transform(part["sentence"])))
knn("between, whitened", similarity(PCA(128, whiten=True, random_state=0).fit_transform(part["between"])))
words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", dtype=np.float32)
knn("between, word TF-IDF", similarity(words.fit_transform(between)))
entities = near["head"] + near["tail"]
ranks["entities"] = knn("head + tail", entities)
knn("head + tail + span + sentence (improved input)", entities + near["span"] + near["sentence"])
for weight in (1, 2, 4):
    knn(f"head + tail + {weight} x between", entities + weight * near["between"])
report("ranks of between and of head + tail, added", ranks["between"] + ranks["entities"])
report("ranks of between and of span, added", ranks["between"] + ranks["span"])
knn("all five parts", sum(near.values()))
shared = shared_vectors([part["head"], part["tail"], part["between"]], np.arange(len(train)))
knn("what head, tail and between share", similarity(shared))
knn("the same + span + sentence (`shared`)", similarity(shared) + near["span"] + near["sentence"])
