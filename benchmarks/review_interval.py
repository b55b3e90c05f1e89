"""How often does a review's interval hold the true noise rate? The gold labels play the reviewer; "?" is skipped.

python benchmarks/review_interval.py AUDIT train.gold.txt [--rows 100] [--reviews 200]
"""

import argparse
from pathlib import Path

import numpy as np

from hf_sslre.audit.folder import SCORES, SUMMARY
from hf_sslre.data.reading import read_rows
from hf_sslre.data.reading.sources import load_object
from hf_sslre.data.rows import labels_of
from hf_sslre.review.checked import apply_checked
from hf_sslre.review.estimate import estimate_noise
from hf_sslre.review.sampling import review_rows

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("audit", type=Path)
parser.add_argument("gold", type=Path)
parser.add_argument("--rows", type=int, default=100)
parser.add_argument("--reviews", type=int, default=200)
args = parser.parse_args()

rows, gold = list(read_rows(args.audit / SCORES)), args.gold.read_text().splitlines()
scores, negative_label = [row["noise_score"] for row in rows], load_object(args.audit / SUMMARY)["negative_label"]
true_rate = np.mean([labels_of(row) != [label] for row, label in zip(rows, gold, strict=True) if label != "?"])
estimates = []
for seed in range(args.reviews):
    review = review_rows(rows, scores, args.rows, negative_label, seed)
    answers = [row | {"relation": gold[row["row"]]} for row in review if gold[row["row"]] != "?"]
    estimates.append(estimate_noise(apply_checked(rows, answers, negative_label))["estimated_noise"])
rate, low, high = (np.array([estimate[key] for estimate in estimates]) for key in ("rate", "low", "high"))
held = np.mean((low <= true_rate) & (true_rate <= high))
print(
    f"true {true_rate:.1%}, mean estimate {rate.mean():.1%}, held {held:.1%}, "
    f"width {100 * np.mean(high - low):.1f} points, at most {100 * np.max(high - low):.1f}"
)
