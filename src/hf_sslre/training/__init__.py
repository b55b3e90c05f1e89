"""Warm-up, selection and semi-supervised training."""
