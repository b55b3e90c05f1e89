"""The autoencoder and the adversarial autoencoder, whose codes serve as representations."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from torch import nn
from torch.nn import functional

from hf_sslre.audit.threads import sequential_blas

WIDTH = 768
BATCH_SIZE = 128
LEARNING_RATE = 1e-3
ADVERSARIAL_WEIGHT = 0.1
REAL_SHARE = 0.3
DBSCAN_MIN_SAMPLES = 5


def autoencode(inputs: np.ndarray, fitted: np.ndarray, real: str | None, epochs: int, seed: int) -> np.ndarray:
    """Train on the rows `fitted` and return every row's unit code. `real` is the way to choose real rows."""
    centred = inputs - inputs[fitted].mean(axis=0)
    rows = torch.from_numpy(centred / (centred[fitted].std() or 1)).float()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        real_codes = None
        if real is not None:
            real_rows = torch.from_numpy(choose_real_rows(real, rows[fitted].numpy(), seed))
            real_codes = _codes(train_encoder(real_rows, epochs), real_rows)
        codes = _codes(train_encoder(rows[fitted], epochs, real_codes), rows)
    # Familiar rows get the longest codes, which would make them look the most distant.
    return functional.normalize(codes).numpy()


def choose_real_rows(way: str, rows: np.ndarray, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    count = round(REAL_SHARE * len(rows))
    if way == "random":
        return random.choice(rows, count, replace=False)
    if way == "gaussian":
        return random.standard_normal((count, rows.shape[1]), dtype=np.float32)
    if way == "kmeans":
        clusters = KMeans(2, random_state=seed).fit_predict(rows)
        return rows[clusters == np.bincount(clusters).argmax()]
    # A row is a core point of DBSCAN for any radius that reaches its last neighbour, so the radius needs no search.
    with sequential_blas():
        distances, _ = NearestNeighbors(n_neighbors=DBSCAN_MIN_SAMPLES - 1).fit(rows).kneighbors()
    return rows[np.argsort(distances[:, -1], kind="stable")[:count]]


def train_encoder(rows: torch.Tensor, epochs: int, real_codes: torch.Tensor | None = None) -> nn.Module:
    """Learn to rebuild the rows. With `real_codes`, also learn to make codes that pass for those."""
    encoder = nn.Sequential(nn.Linear(rows.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
    decoder = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, rows.shape[1]))
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], LEARNING_RATE, fused=True)
    if real_codes is not None:
        discriminator = nn.Sequential(nn.Linear(WIDTH, 256), nn.LeakyReLU(0.2), nn.Linear(256, 1))
        discriminator_optimizer = torch.optim.Adam(discriminator.parameters(), LEARNING_RATE, fused=True)
    for _ in range(epochs):
        for batch in rows[torch.randperm(len(rows))].split(BATCH_SIZE):
            codes = encoder(batch)
            loss = functional.mse_loss(decoder(codes), batch)
            if real_codes is not None:
                real = discriminator(real_codes[torch.randint(len(real_codes), (len(codes),))])
                _step(discriminator_optimizer, _bce(real, 1) + _bce(discriminator(codes.detach()), 0))
                loss = loss + ADVERSARIAL_WEIGHT * _bce(discriminator(codes), 1)
            _step(optimizer, loss)
    return encoder


def _bce(logits: torch.Tensor, target: int) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))


def _step(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def _codes(encoder: nn.Module, rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([encoder(batch) for batch in rows.split(4096)])
