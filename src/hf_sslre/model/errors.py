"""The model's own error type: remote code cannot import the package's."""


class ModelError(ValueError):
    """A model, encoder or span that cannot be used. Its message is one line that says what to change."""
