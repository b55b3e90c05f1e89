"""The layouts in which relation data is published, one module each."""
