"""The one error class. It lives here since remote code cannot import the rest of the package."""


class SSLREError(ValueError):
    """A fault in the user's input or settings. Its message is one line that says what to change."""
