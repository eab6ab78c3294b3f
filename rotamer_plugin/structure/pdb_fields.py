"""The fixed-width text and numbers of PDB records, a whole column at a time."""

import re

import numpy as np
from numpy.typing import NDArray

from rotamer_plugin.jit import kernel

SPACE = 32
UNREADABLE = -(1 << 40)
_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_HYBRID_36 = re.compile(r"[A-Z][0-9A-Z]*|[a-z][0-9a-z]*")

Grid = NDArray[np.uint8]  # (rows, 80) One record a row, padded with spaces.


def to_grid(lines: list[bytes] | np.ndarray) -> Grid:
    return np.maximum(np.array(lines, "S80").view(np.uint8).reshape(-1, 80), SPACE)


def read_text(grid: Grid, start: int, stop: int) -> NDArray[np.str_]:
    return np.strings.strip(grid[:, start:stop].astype(np.uint32).view(f"U{stop - start}")[:, 0])


def text_field(texts: NDArray[np.str_], width: int) -> Grid:
    """Return (rows, width) characters, padded on the right."""
    codes = texts.astype(f"U{width}", copy=False).view(np.uint32).astype(np.uint8)
    return np.maximum(codes, SPACE).reshape(-1, width)


def put_field(grid: Grid, rows: np.ndarray | slice, start: int, field: Grid) -> None:
    """Set columns of some rows. Copying each field as one item is several times faster."""
    item = f"V{field.shape[1]}"
    grid[:, start : start + field.shape[1]].view(item)[rows, 0] = field.view(item)[:, 0]


@kernel
def read_decimals(grid: Grid, start: int, stop: int) -> NDArray[np.float64]:
    """Return one number a row, or NaN where the field holds anything else."""
    values = np.empty(len(grid))
    for row in range(len(grid)):
        digits, count, scale, sign = 0, 0, 0, 1
        begun = ended = bad = False
        for column in range(start, stop):
            code = grid[row, column]
            if code == SPACE:
                ended = begun
                continue
            if ended:
                bad = True
            elif 48 <= code <= 57:
                digits, count, scale = digits * 10 + (code - 48), count + 1, scale * 10
            elif code == 46 and scale == 0:
                scale = 1
            elif code in (43, 45) and not begun:
                sign = -1 if code == 45 else 1
            else:
                bad = True
            begun = True
        values[row] = np.nan if bad or count == 0 else sign * digits / max(scale, 1)
    return values


@kernel
def write_decimals(grid: Grid, start: int, stop: int, values: np.ndarray, places: int) -> bool:
    """Right-align one number a row. Return whether they all fit."""
    scale = 10.0**places
    for row in range(len(grid)):
        if not abs(values[row]) * scale < 1e9:
            return False
        rest = np.uint32(abs(values[row]) * scale + 0.5)
        negative = values[row] < 0 and rest > 0
        for column in range(stop - 1, start - 1, -1):
            place = stop - 1 - column
            if places > 0 and place == places:
                grid[row, column] = 46
            elif rest > 0 or place <= places + min(places, 1):
                grid[row, column] = 48 + rest % np.uint32(10)
                rest = np.uint32(rest // np.uint32(10))
            else:
                grid[row, column] = 45 if negative else SPACE
                negative = False
        if rest > 0 or negative:
            return False
    return True


@kernel
def join_rows(grid: Grid, lengths: np.ndarray) -> NDArray[np.uint8]:
    """Return the first characters of each row, each followed by a line feed."""
    text, at = np.empty(grid.size + len(grid), np.uint8), 0
    for row in range(len(grid)):
        record, line = grid[row], text[at:]
        for column in range(len(record)):
            line[column] = record[column]
        line[lengths[row]] = 10
        at += lengths[row] + 1
    return text[:at]


def decode_number(text: str, width: int) -> int:
    """Read a decimal or hybrid-36 number. Stars, which programs write on overflow, count as 0."""
    text = text.strip()
    if re.fullmatch(r"-?[0-9]+", text):
        return int(text)
    if len(text) == width and _HYBRID_36.fullmatch(text):
        skipped = 26 * 36 ** (width - 1) if text[0].islower() else 0
        return int(text, 36) - 10 * 36 ** (width - 1) + 10**width + skipped
    return UNREADABLE if text.strip("*") else 0


def serial_field(serials: NDArray[np.int64]) -> Grid:
    """Return (rows, 5) characters, in hybrid-36 past 99,999."""
    field = np.empty((len(serials), 5), np.uint8)
    write_decimals(field, 0, 5, np.minimum(serials, 99999).astype(float), 0)
    large = serials > 99999
    if large.any():
        digits = (serials[large, None] - 10**5 + 10 * 36**4) // 36 ** np.arange(4, -1, -1) % 36
        field[large] = np.frombuffer(_DIGITS.encode(), np.uint8)[digits]
    return field


def read_residue_numbers(grid: Grid) -> tuple[NDArray[np.int64], NDArray[np.str_]]:
    """Return numbers and insertion codes. Past 9999 come five digits, hybrid-36 or hexadecimal."""
    values, icode = read_decimals(grid, 22, 26), read_text(grid, 26, 27)
    fifth_digit = grid[:, 26] - np.uint8(48) < 10
    if fifth_digit.any():
        values[fifth_digit] = read_decimals(grid, 22, 27)[fifth_digit]
        icode[fifth_digit] = ""
    odd = np.isnan(values)
    numbers = np.where(odd, 0, values).astype(np.int64)
    after_9999 = np.flatnonzero(numbers[:-1] == 9999) + 1
    if not odd.any() and not (numbers[after_9999] == 2710).any():
        return numbers, icode
    texts, inverse = np.unique(read_text(grid, 22, 26), return_inverse=True)
    hexadecimal = np.array(
        [int(t, 16) if re.fullmatch("[0-9a-fA-F]{4}", t) else -1 for t in texts.tolist()]
    )[inverse]
    hybrid = np.array([decode_number(t, 4) for t in texts.tolist()])[inverse]
    numbers[odd] = hybrid[odd]
    # Hexadecimal 2710 looks decimal, so each rising run is read as a whole.
    run = np.cumsum(np.diff(hexadecimal, prepend=0) < 0)
    sure = (numbers == UNREADABLE) & (hexadecimal > 9999)
    sure[after_9999[numbers[after_9999] == 2710]] = True
    start = np.full(run[-1] + 1, len(run))
    np.minimum.at(start, run[sure], np.flatnonzero(sure))
    return np.where(np.arange(len(run)) >= start[run], hexadecimal, numbers), icode
