"""Place rows on a 2-D map."""

import numpy as np

LANDMARKS = 600
ANCHORS = 4


def map_positions(vectors: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1 for unit vectors. t-SNE lays out a sample, and other rows join their nearest ones.

    t-SNE of every row would take longer than the audit.
    """
    from sklearn.manifold import TSNE

    random = np.random.default_rng(0)
    landmarks = random.permutation(np.unique(vectors, axis=0))[:LANDMARKS]
    if len(landmarks) > ANCHORS:
        places = TSNE(perplexity=min(30, len(landmarks) / 3), max_iter=400, random_state=0).fit_transform(landmarks)
    else:
        places = random.random((len(landmarks), 2))
    distances = np.maximum(1 - vectors @ landmarks.T, 1e-6)
    nearest = np.argsort(distances, axis=1)[:, :ANCHORS]
    weights = np.take_along_axis(distances, nearest, axis=1) ** -2
    positions = (places[nearest] * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    positions += random.normal(0, 0.006 * max(np.ptp(places), 1), positions.shape)  # copies would hide one another
    return (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
