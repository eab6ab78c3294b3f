"""A whole library, at one level of smoothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.library.kinds import SUBTYPES
from rotamer_plugin.library.maps import RotamerMaps
from rotamer_plugin.library.table import RotamerTable, build_table


class UnknownKind(RotamerError, KeyError):
    __str__ = RotamerError.__str__


class Library(Mapping[str, RotamerMaps]):
    """The maps of each kind of residue, by name: `library["SER"].probabilities(phi, psi)`.

    fingerprint : A short hash that changes with any number in the maps.
    smoothing : The step-down in percent, or None for a text library.
    record : How it was fitted: settings, what the filters dropped, and the bandwidths.
    """

    def __init__(
        self,
        maps: Mapping[str, RotamerMaps],
        fingerprint: str,
        smoothing: float | None = None,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        self._maps, self._tables = maps, dict[int, RotamerTable]()
        self.fingerprint, self.smoothing, self.record = fingerprint, smoothing, record or {}

    def __getitem__(self, name: str) -> RotamerMaps:
        """CPR, TPR, CYD and CYH give the pooled type where the library does not tell them apart."""
        for key in (name, SUBTYPES.get(name, name)):
            if key in self._maps:
                return self._maps[key]
        raise UnknownKind(f"{name} has no rotamers in the library. Give one of {' '.join(self)}.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._maps)

    def __len__(self) -> int:
        return len(self._maps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Library) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Library {self.fingerprint}, {len(self)} kinds, smoothing {self.smoothing}>"

    def table(self, bin_degrees: int = 30) -> RotamerTable:
        """Return discrete rotamers, with the non-rotameric chi in fixed bins of this width."""
        if bin_degrees not in self._tables:
            self._tables[bin_degrees] = build_table(self, bin_degrees)
        return self._tables[bin_degrees]
