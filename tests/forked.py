"""Real processes that are quick to start: each is forked from a server that has imported the libraries once."""

import multiprocessing
import os
import pickle
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "hf_sslre.training.trainer",
        "hf_sslre.audit.labels",
        "transformers.models.bert.modeling_bert",
        "transformers.models.auto.tokenization_auto",
        "transformers.pipelines.base",
        "torch._dynamo",
        "datasets",
        "faiss",
    ]
)
_HANG_SECONDS = 300


class Ended(NamedTuple):
    code: int
    out: str
    err: str
    value: Any

    @property
    def last_line(self):
        assert "Traceback" not in self.err, self.err
        return self.err.splitlines()[-1]


def run(function, *arguments, cwd=None):
    return _run_all([(function, arguments, cwd, {})])[0]


def run_ranks(function, *arguments, cwds=(None, None)):
    """Two processes with the environment that torchrun gives. Different `cwds` stand for separate file systems."""
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    ranks = [{"RANK": str(rank), "LOCAL_RANK": str(rank), "CUDA_VISIBLE_DEVICES": ""} for rank in range(2)]
    return _run_all([(function, arguments, cwd, group | rank) for cwd, rank in zip(cwds, ranks, strict=True)])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _run_all(jobs):
    with tempfile.TemporaryDirectory() as scratch:
        stems = [Path(scratch, str(number)) for number in range(len(jobs))]
        processes = [_CONTEXT.Process(target=_child, args=(stem, *job)) for stem, job in zip(stems, jobs, strict=True)]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(_HANG_SECONDS)
                assert not process.is_alive(), "a process hangs"
        finally:
            for process in filter(lambda process: process.is_alive(), processes):
                process.kill()
        return [_ended(stem, process.exitcode) for stem, process in zip(stems, processes, strict=True)]


def _ended(stem, code):
    value = pickle.loads(stem.read_bytes()) if stem.exists() else None
    return Ended(code, stem.with_suffix(".out").read_text(), stem.with_suffix(".err").read_text(), value)


def _child(stem, function, arguments, cwd, environment):
    import torch

    torch.set_num_threads(1)
    os.environ.update(environment, OMP_NUM_THREADS="1")
    os.chdir(cwd or ".")
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(stem.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)
    value = function(*arguments)
    if isinstance(value, int):
        sys.exit(value)
    stem.write_bytes(pickle.dumps(value))
