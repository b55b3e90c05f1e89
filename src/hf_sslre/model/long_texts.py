"""Tell the user when the model did not read the whole of a text."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .passages import Passages
from .processing_sslre import SSLREProcessor

logger = logging.getLogger(__name__)


def report_windows(rows: Sequence[Mapping[str, Any]], passages: Passages, processor: SSLREProcessor) -> None:
    limit = processor.max_text_length
    # A window holds more than half of the limit, so only those texts need measuring.
    texts = [
        rows[index]["text"] for index in np.flatnonzero(passages.length_of(np.arange(len(rows))) > limit // 2).tolist()
    ]
    lengths = {
        text: len(processor.tokenizer.encode(text, add_special_tokens=False, verbose=False)) for text in set(texts)
    }
    if count := sum(lengths[text] > limit for text in texts):
        logger.warning(
            "For %d of %d pairs the text has over %d tokens, so the model read that many around the two entities.",
            *(count, len(rows), limit),
        )
