"""Making and saving a figure, with no display and none of pyplot's global state."""

from pathlib import Path
from typing import TYPE_CHECKING

from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike
from rotamer_plugin.files import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")


def new_figure(width: float, height: float) -> "Figure":
    """Sizes are in inches."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise RotamerError("Plots need matplotlib. Run: pip install matplotlib") from error
    return Figure((width, height), layout="constrained")


def save_figure(figure: "Figure", path: PathLike) -> None:
    """The extension chooses the format."""
    format = Path(path).suffix[1:].lower()
    if format not in FORMATS:
        raise RotamerError(f"{path}: is not named as a picture. End it in .png, .svg or .pdf.")
    with atomic_output(path) as stream:
        figure.savefig(stream, format=format, dpi=130)
