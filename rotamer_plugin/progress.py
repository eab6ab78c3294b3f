"""A progress bar that shows only on a terminal."""

import sys
from collections.abc import Iterable
from typing import IO, TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, leave=False, delay=0.5)


def write(text: str, stream: IO[str]) -> None:
    """Write without breaking into a bar on the same terminal."""
    if not (sys.stderr.isatty() and stream.isatty()):
        stream.write(text)
        return
    from tqdm import tqdm

    tqdm.write(text, stream, end="")
