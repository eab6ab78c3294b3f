"""The error that users are meant to see."""


class RotamerError(ValueError):
    """The input cannot be used as it is. The message is one line: file, residue and remedy."""
