"""Which files and chains to learn from: a folder, and optionally a PISCES list."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from rotamer_plugin.errors import RotamerError, unreadable
from rotamer_plugin.filenames import STRUCTURE_SUFFIXES, PathLike
from rotamer_plugin.fitting.electron_density import MAP_SUFFIXES

_CHAIN = re.compile(r"(\d[a-z\d]{3})[_:.]?([a-z\d]{0,4})", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"(?:pdb)?(\d[a-z\d]{3})(?:_final|_updated|_map|_phases)?")
_MAX_LIST_BYTES = 50_000_000


@dataclass(frozen=True)
class Entry:
    """A file, its map if any, and what a list says of it. No chains means all of them.

    families : Each chain's cluster of sequences, or "".
    """

    path: Path
    map_path: Path | None = None
    chains: tuple[str, ...] = ()
    resolution: float | None = None
    r_factor: float | None = None
    families: tuple[str, ...] = ()


def _files(folder: Path, suffixes: tuple[str, ...]) -> dict[str, list[Path]]:
    """Group a tree's files by PDB code, or else by their path less its extension."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        name = Path(inner.as_posix().lower().removesuffix(".gz"))
        if name.suffix in suffixes and not any(part.startswith(".") for part in inner.parts):
            code = _ARCHIVE_NAME.fullmatch(name.stem)
            found.setdefault(code[1] if code else str(name.with_suffix("")), []).append(path)
    return dict(sorted(found.items()))


def _number(row: dict[str, str], *names: str) -> float | None:
    for title, word in row.items():
        if title.startswith(names) and re.fullmatch(r"\d*\.?\d+", word):
            return float(word)
    return None


def _words(line: str, header: list[str]) -> list[str]:
    """In a table with a pdb column, a cell between tabs may be empty, or hold spaces."""
    line = line.partition("#")[0]
    cells = [cell.strip(' "') for cell in line.split("\t")]
    is_table = len(cells) > 1 and "pdb" in [*header, *map(str.lower, cells)]
    return cells if is_table else re.findall(r'[^\s,;"]+', line)


def read_chain_list(path: PathLike) -> dict[str, Entry]:
    """Read rows that start `1ABCA`, `1abc_A`, `1abc A` or `1abc`, under an optional header.

    Columns headed pdb and chain may stand anywhere, and may name any file.
    """
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            lines = stream.read(_MAX_LIST_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    if len(lines) > _MAX_LIST_BYTES:
        raise RotamerError(f"{path}: is over 50 MB, too much for a list of chains.")
    listed: dict[str, Entry] = {}
    header: list[str] = []
    for number, line in enumerate(lines.splitlines(), 1):
        if not any(words := _words(line, header)):
            continue
        row = dict(zip(header, words, strict=False))
        if row.get("pdb") and row.get("chain"):
            code, chain = row["pdb"].lower(), row["chain"]
        elif match := _CHAIN.fullmatch(words[0]):
            code, chain = match[1].lower(), match[2]
            if not chain and words[1:] and (words[1].isalpha() or "chain" in "".join(header[1:2])):
                chain = words[1]
        elif listed:
            raise RotamerError(
                f"{path}: line {number} starts with {words[0][:20]!r}. Start each row with a "
                "PDB code and chain, such as 1ABCA."
            )
        else:
            header = header if "pdb" in header and "chain" in header else [*map(str.lower, words)]
            continue
        earlier = listed.get(code, Entry(Path(code)))
        whole = not chain or (code in listed and not earlier.chains)
        listed[code] = Entry(
            earlier.path,
            chains=() if whole else (*earlier.chains, chain),
            families=() if whole else (*earlier.families, row.get("cluster30", "")),
            resolution=_number(row, "resol"),
            r_factor=_number(row, "rfac", "r-fac"),
        )
    if not listed:
        raise RotamerError(f"{path}: lists no chains. Give a PISCES list, with rows such as 1ABCA.")
    return listed


def find_entries(
    folder: PathLike,
    chains: PathLike | None = None,
    maps: PathLike | None = None,
) -> tuple[list[Entry], dict[str, int], list[str]]:
    """Return the entries, the numbers of files passed over by cause, and lines on missing ones."""
    for given in (folder, maps or folder):
        if not os.path.isdir(given):
            raise RotamerError(f"{given}: is not a folder. Give a folder of structures or maps.")
    files = _files(Path(folder), STRUCTURE_SUFFIXES)
    if not files:
        raise RotamerError(f"{folder}: holds no .pdb, .ent or .cif files, plain or gzipped.")
    listed = read_chain_list(chains) if chains else dict.fromkeys(files, Entry(Path()))
    map_files = _files(Path(maps or folder), MAP_SUFFIXES)
    entries = [
        replace(
            listed[key], path=paths[0], map_path=map_files[key][0] if key in map_files else None
        )
        for key, paths in files.items()
        if key in listed
    ]
    if maps and not any(entry.map_path for entry in entries):
        raise RotamerError(f"{maps}: has no map named as a structure is, such as 1abc.mtz.")
    passed = {
        "second copy of an entry": sum(len(paths) - 1 for paths in files.values()),
        "not in the chain list": len(files) - len(entries),
    }
    absent = sorted(listed.keys() - files.keys())
    names = " ".join(absent[:10]) + " ..." * (len(absent) > 10)
    return entries, passed, [f"{chains}: no file for {len(absent)} entries: {names}"] * bool(absent)
