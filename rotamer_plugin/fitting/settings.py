"""The choices in a fit. Importing them loads no numpy."""

from dataclasses import dataclass

from rotamer_plugin.errors import RotamerError

METHODS = ("shrunk", "paper")


@dataclass(frozen=True)
class FitSettings:
    """
    method : "shrunk", or "paper" for the published estimators.
    smoothing : The step-downs to fit, in percent. The first is the file's default.
    max_resolution, max_r_factor : Cut-offs, for the structures that state these.
    drop_percent : The share of each type to drop for weak density, or else high B-factors.
    flips : Whether to turn Asn, Gln and His round where hydrogen bonds call for it.
    coil : Whether to leave out residues in helices and sheets.
    """

    method: str = "shrunk"
    smoothing: tuple[float, ...] = (0, 2, 5, 10, 20, 25)
    max_resolution: float = 2.2
    max_r_factor: float = 0.25
    drop_percent: float = 25
    flips: bool = True
    coil: bool = False

    def __post_init__(self) -> None:
        for sound, message in (
            (self.method in METHODS, f"The method is {' or '.join(METHODS)}, not {self.method}."),
            (0 < len(self.smoothing) <= 12, "Give 1 to 12 step-downs."),
            (all(0 <= s <= 100 for s in self.smoothing), "A step-down is 0 to 100 percent."),
            (self.max_resolution > 0, "The cut-off on resolution is in angstroms, above 0."),
            (
                0 < self.max_r_factor <= 1,
                "The cut-off on the R-factor is a fraction, such as 0.22.",
            ),
            (0 <= self.drop_percent < 100, "The share to drop is from 0 to under 100 percent."),
        ):
            if not sound:
                raise RotamerError(message)
