"""Choose rows: hold out validation rows that share no pair or sentence with the rest, or drop repeated ones."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hf_sslre.data.rows import Row, labels_of, mention_key, pair_key
from hf_sslre.data.writing import Spool, write_rows
from hf_sslre.errors import SSLREError
from hf_sslre.files import StrPath, claim_file

logger = logging.getLogger(__name__)


def validation_mask(rows: Iterable[Row], fraction: float = 0.1, seed: int = 0) -> np.ndarray:
    """True for each row to hold out: at most `fraction` of them, and never a label's last training row.

    Rows that share a sentence, or a pair in either direction, form a group, and groups are drawn whole.
    """
    if not 0 < fraction < 1:
        raise SSLREError(f"the validation fraction must lie between 0 and 1, not {fraction}")
    groups, labels = _groups_and_labels(rows)
    wanted = round(fraction * len(groups))
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    left_for_training = Counter(label for given in labels for label in given)
    mask = np.zeros(len(groups), dtype=bool)
    room = wanted
    for group in np.random.default_rng(abs(seed)).permutation(len(members)):
        if 0 < len(members[group]) <= room:
            taken = Counter(label for row in members[group] for label in labels[row])
            if all(count < left_for_training[label] for label, count in taken.items()):
                left_for_training.subtract(taken)
                mask[members[group]] = True
                room -= len(members[group])
    if room == wanted:
        raise SSLREError(
            f"cannot hold out {fraction:.0%} of {len(groups):,} rows: they are too few, or too many share sentences "
            "and entity pairs; give a separate validation file"
        )
    if room > wanted / 10:
        logger.warning("Only %d of %d rows are held out: the others share sentences or pairs", wanted - room, wanted)
    return mask


def write_split(
    rows: Iterable[Row], train: StrPath | None, validation: StrPath, fraction: float, seed: int, overwrite: bool
) -> None:
    """Write the two sides to two files; the training side to standard output if `train` is None."""
    held_out = claim_file(validation, overwrite)
    if train is not None and claim_file(train, overwrite).resolve() == held_out.resolve():
        raise SSLREError(f"training and validation rows cannot both go to {validation}")
    with Spool() as spool:
        mask = validation_mask(map(spool.add, rows), fraction, seed)
        write_rows(compress(spool, mask), validation, overwrite)
        write_rows(compress(spool, ~mask), train, overwrite)
    logger.info("Wrote %s training and %s validation rows", f"{(~mask).sum():,}", f"{mask.sum():,}")


def _groups_and_labels(rows: Iterable[Row]) -> tuple[np.ndarray, list[list[str]]]:
    """Each row links its sentence to its pair; a group is a connected part of that graph."""
    nodes: dict[int, int] = {}
    sentences, pairs, labels = [], [], []
    for row in rows:
        sentence = "".join(row["text"].casefold().split())
        pair = frozenset(key.casefold() for key in pair_key(row))
        # Hashes spare holding the texts. A collision could only merge two groups.
        sentences.append(nodes.setdefault(hash(sentence), len(nodes)))
        pairs.append(nodes.setdefault(hash(pair), len(nodes)))
        labels.append(labels_of(row))
    if not labels:
        raise SSLREError("there are no rows to split")
    links = coo_array((np.ones(len(pairs), dtype=bool), (sentences, pairs)), shape=(len(nodes), len(nodes)))
    return connected_components(links, directed=False)[1][sentences], labels


def without_duplicates(rows: Iterable[Row]) -> Iterator[Row]:
    """The first of the rows with the same text, spans and labels. Holds a digest for each, and no text."""
    seen: set[bytes] = set()
    dropped = 0
    for row in rows:
        digest = hashlib.blake2b(ascii((mention_key(row), sorted(labels_of(row)))).encode(), digest_size=16).digest()
        if digest in seen:
            dropped += 1
        else:
            seen.add(digest)
            yield row
    logger.info("Duplicates dropped: %s", f"{dropped:,}")
