"""The choices of energy, inference and search that `pack` and `rank` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.inference import METHODS

if TYPE_CHECKING:
    from rotamer_plugin.library.load import LibrarySource

ENERGIES = ("learned", "scwrl3")
SEARCHES = ("marginal", "exact")


@dataclass(frozen=True)
class PackSettings:
    """energy : One of ENERGIES. By default learned, or scwrl3 with a ranked file.
    library, smoothing : As in `load_library`. Only scwrl3 takes another library.
    inference : One of lbp, gbp, mf and trbp.
    search : "marginal" takes each residue's likeliest rotamer, and "exact" the lowest energy.
    time_limit : Seconds that exact search may spend on one model.
    seed : Of the samples. Nothing else is random.
    threads : For the learned energy.
    ranked : A file of `rotamer rank`, whose rotamers replace the library's where it lists any.
    weights : A file of `rotamer train`, in place of the shipped weights of the learned energy.
    """

    energy: str | None = None
    library: "LibrarySource" = None
    smoothing: float | None = None
    inference: str = "lbp"
    search: str = "marginal"
    time_limit: float = 10.0
    seed: int = 0
    threads: int = 1
    ranked: PathLike | None = None
    weights: PathLike | None = None

    def __post_init__(self) -> None:
        if self.energy is None:
            object.__setattr__(self, "energy", "learned" if self.ranked is None else "scwrl3")
        for name, choices in (("energy", ENERGIES), ("inference", METHODS), ("search", SEARCHES)):
            if (value := getattr(self, name)) not in choices:
                raise RotamerError(f"{name} {value!r} is unknown. Choose {', '.join(choices)}.")
        if not self.time_limit > 0:
            raise RotamerError(f"The time limit is {self.time_limit}. Give over 0 seconds.")
        if self.seed < 0:
            raise RotamerError(f"The seed is {self.seed}. Give 0 or more.")
        if self.threads < 1:
            raise RotamerError(f"The number of threads is {self.threads}. Give 1 or more.")
        if self.energy == "learned" and self.ranked is not None:
            raise RotamerError(
                f"{self.ranked}: the learned energy proposes its own rotamers. "
                "Use --energy scwrl3 with a ranked file."
            )
        if self.energy == "scwrl3" and self.weights is not None:
            raise RotamerError(
                f"{self.weights}: only --energy learned has weights. Leave them out."
            )
        if self.energy == "learned" and (self.library, self.smoothing) != (None, None):
            from rotamer_plugin.library.load import load_library

            if load_library(self.library, self.smoothing) != load_library():
                raise RotamerError(
                    "The learned energy is tied to the shipped library at its default smoothing. "
                    "Use --energy scwrl3 with another --library or --smoothing."
                )
