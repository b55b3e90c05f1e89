"""Rows: reading, checking and making them."""
