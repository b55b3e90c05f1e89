import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Numba, which PyOD starts, would give PyTorch a thread for each core, and the test processes would fight over them.
os.environ.setdefault("NUMBA_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real files in many formats. The benchmark tasks lie beside it, in `tasks`."""
    if "SSLRE_DATA" not in os.environ:
        pytest.skip("SSLRE_DATA is not set")
    return Path(os.environ["SSLRE_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keep test answers out of the user's entailment cache, in this process and in those it starts."""
    folder = str(tmp_path_factory.mktemp("assets"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder)
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", folder)
        yield


@pytest.fixture(autouse=True)
def quick_garbage_collection():
    """Each training stage runs the collector, which would else walk every object of the imported libraries."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def sample_rows():
    """400 synthetic rows, a fifth of them with a wrong label; `gold` holds the right one."""
    import tiny

    return tiny.make_rows(400, noise=0.2)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    import tiny

    return str(tiny.save_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tiny_encoder, sample_rows):
    """The folder of a model that has learnt the sample rows."""
    import tiny

    from hf_sslre import SSLRETrainer

    folder = tmp_path_factory.mktemp("model")
    trainer = SSLRETrainer(tiny_encoder, tiny.quick_arguments(folder), train_dataset=sample_rows)
    trainer.train()
    trainer.save_model()
    return str(folder)
