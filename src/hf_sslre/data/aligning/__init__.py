"""Distant supervision: a corpus, a knowledge base, and the names that join them."""

from hf_sslre.data.aligning.labelling import align_corpus as align_corpus
