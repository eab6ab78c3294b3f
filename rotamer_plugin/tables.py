"""Rows of results as an aligned table, CSV or JSON."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

FORMATS = ("table", "csv", "json")


def _plain(value: Any) -> Any:
    """Return a built-in value, with None for NaN and inf, which JSON cannot hold."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(value: Any) -> Any:
    """Keep a spreadsheet from running a file or chain name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot break a line or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_rows(rows: Sequence[Mapping[str, Any]], style: str = "table") -> str:
    """Format rows that share their keys. The caller rounds the numbers."""
    plain = [{key: _plain(value) for key, value in row.items()} for row in rows]
    if style == "json":
        return json.dumps(plain, indent=1) + "\n"
    if not plain:
        return ""
    lines = [list(plain[0]), *(list(row.values()) for row in plain)]
    if style == "csv":
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
        return text.getvalue()
    cells = [["-" if v in (None, "") else printable(str(v)) for v in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.rjust, line, widths)) + "\n" for line in cells)
