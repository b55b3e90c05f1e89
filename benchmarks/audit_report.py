"""Time the summary, the files and the report of a large audit. The rows and their evidence are synthetic.

python benchmarks/audit_report.py FOLDER [--rows 500000]
"""

import argparse
import time
from pathlib import Path

import numpy as np

from hf_sslre.audit.folder import REPORT
from hf_sslre.audit.labels import Audit, write_audit
from hf_sslre.audit.summary import scored_rows, summarize_audit
from hf_sslre.selection.evidence import Evidence

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--rows", type=int, default=500_000)
args = parser.parse_args()

random = np.random.default_rng(0)
labels = ["NA", *(f"/people/person/relation_{number}" for number in range(79))]
given, rival = random.integers(len(labels), size=(2, args.rows))
score = random.random(args.rows) ** 3
head, tail = {"name": "Ada", "pos": [0, 3]}, {"name": "Arden", "pos": [8, 13]}
rows = [
    {"text": f"Ada saw Arden {number} times{', and again' * 18}.", "h": head, "t": tail, "relation": labels[label]}
    for number, label in enumerate(given)
]
vectors = random.standard_normal((args.rows, 128), dtype=np.float32)
evidence = Evidence(
    labels=labels,
    negative_label="NA",
    too_small=[],
    row=np.arange(args.rows),
    given=given,
    noise_score=score,
    flagged=score > 0.5,
    suggested=np.where(score > 0.5, rival, given),
    target=given,
    scores={"classifier": 1 - score},
    reasons={"classifier": score},
    neighbours=random.integers(args.rows, size=(args.rows, 5)),
    vectors=vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
)

start = time.process_time()
folder = args.folder
scored = list(scored_rows(rows, evidence))
write_audit(folder, Audit(scored, summarize_audit(scored, evidence, label_free=False)), evidence, "synthetic")
size = (folder / REPORT).stat().st_size / 1e6
print(f"{args.rows:,} rows: {time.process_time() - start:.1f} s of CPU time; the report has {size:.1f} MB")
