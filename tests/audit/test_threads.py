import os
import subprocess
import sys

SEARCHES = """
import torch, faiss, numpy as np
from hf_sslre.audit.anomaly.autoencoders import choose_real_rows
from hf_sslre.audit.anomaly.detectors import outlier_scores
from hf_sslre.audit.report.page import map_positions

vectors, rows = np.random.default_rng(0).random((1200, 128), dtype=np.float32), np.arange(1200)
map_positions(vectors)
choose_real_rows("dbscan", vectors, 0)
for name in ("lof", "knn"):
    outlier_scores(name, vectors, rows, rows, 0)
"""


def test_neighbour_searches_do_not_nest_threads_once_faiss_is_loaded():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    ended = subprocess.run([sys.executable, "-c", SEARCHES], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "OpenBLAS" not in ended.stderr
