"""Scores for relation extraction."""
