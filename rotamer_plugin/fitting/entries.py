"""Which files and chains to learn from: a folder, and optionally a PISCES list."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.fitting.electron_density import MAP_SUFFIXES

_STRUCTURE_SUFFIXES = (".pdb", ".ent", ".cif", ".mmcif", ".pdbx")
_CHAIN = re.compile(r"(\d[a-z\d]{3})[_:.]?([a-z\d]{0,4})", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"(?:pdb)?(\d[a-z\d]{3})(?:_final|_updated|_map|_phases)?")
_MAX_LIST_BYTES = 50_000_000


@dataclass(frozen=True)
class Entry:
    """A file, its map if any, and what a list says of it. No chains means all of them."""

    path: Path
    map_path: Path | None = None
    chains: tuple[str, ...] = ()
    resolution: float | None = None
    r_factor: float | None = None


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


def _number(words: list[str], header: list[str], *names: str) -> float | None:
    for title, word in zip(header, words, strict=False):
        if title.startswith(names) and re.fullmatch(r"\d*\.?\d+", word):
            return float(word)
    return None


def read_chain_list(path: str | os.PathLike[str]) -> dict[str, Entry]:
    """Read rows that start `1ABCA`, `1abc_A`, `1abc A` or `1abc`, under an optional header."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            lines = stream.read(_MAX_LIST_BYTES + 1)
    except OSError as error:
        raise RotamerError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if len(lines) > _MAX_LIST_BYTES:
        raise RotamerError(f"{path}: is over 50 MB, too much for a list of chains.")
    listed: dict[str, Entry] = {}
    header: list[str] = []
    for number, line in enumerate(lines.splitlines(), 1):
        words = re.findall(r'[^\s,;"]+', line.partition("#")[0])
        if not words:
            continue
        if not (match := _CHAIN.fullmatch(words[0])):
            if listed:
                raise RotamerError(
                    f"{path}: line {number} starts with {words[0][:20]!r}. Start each row with a "
                    "PDB code and chain, such as 1ABCA."
                )
            header = [word.lower() for word in words]
            continue
        code, chain = match[1].lower(), match[2]
        if not chain and words[1:] and (words[1].isalpha() or "chain" in "".join(header[1:2])):
            chain = words[1]
        earlier = listed.get(code)
        whole = not chain or (earlier is not None and not earlier.chains)
        listed[code] = Entry(
            Path(code),
            chains=() if whole else (*(earlier.chains if earlier else ()), chain),
            resolution=_number(words, header, "resol"),
            r_factor=_number(words, header, "rfac", "r-fac"),
        )
    if not listed:
        raise RotamerError(f"{path}: lists no chains. Give a PISCES list, with rows such as 1ABCA.")
    return listed


def find_entries(
    folder: str | os.PathLike[str],
    chains: str | os.PathLike[str] | None = None,
    maps: str | os.PathLike[str] | None = None,
) -> tuple[list[Entry], dict[str, int], list[str]]:
    """Return the entries, the numbers of files passed over by cause, and lines on missing ones."""
    for given in (folder, maps or folder):
        if not os.path.isdir(given):
            raise RotamerError(f"{given}: is not a folder. Give a folder of structures or maps.")
    files = _files(Path(folder), _STRUCTURE_SUFFIXES)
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
