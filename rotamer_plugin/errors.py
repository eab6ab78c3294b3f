"""The error that users are meant to see."""


class RotamerError(ValueError):
    """The input cannot be used as it is. The message is one line: file, residue and remedy."""


def unreadable(path: object, error: OSError) -> RotamerError:
    return RotamerError(f"{path}: cannot be read ({error.strerror}). Check the path.")
