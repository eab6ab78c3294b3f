"""Printing while a batch runs, without breaking its progress bar."""

import sys
from typing import IO

from rotamer_plugin.progress import write
from rotamer_plugin.tables import printable


def warn(*lines: str) -> None:
    for line in lines:
        write(f"rotamer: {printable(line)}\n", sys.stderr)


class Joined:
    """Print pieces of output as they come, so that they make one table or one JSON list."""

    def __init__(self, style: str, stream: IO[str]) -> None:
        self.style, self.stream, self.started = style, stream, False
        self._header = ""

    def add(self, text: str) -> None:
        """`text` is by the style a JSON list, a table or CSV with its header, or any text."""
        if self.style == "json":
            if not (text := text.strip()[1:-1].rstrip()):
                return
            text = f"{',' if self.started else '['}{text}"
        elif text and self.style != "text":
            header, _, rows = text.partition("\n")
            text, self._header = rows if header == self._header else text, header
        self.started |= bool(text)
        write(text, self.stream)

    def close(self) -> None:
        if self.style == "json":
            write("\n]\n" if self.started else "[]\n", self.stream)
