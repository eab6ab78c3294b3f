"""Side-chain packing and a smooth backbone-dependent rotamer library."""

from rotamer_plugin.lazy import lazy_exports

__version__ = "0.1.0"

# A public name must differ from every subpackage's name, which would shadow it once imported.
_EXPORTS = {
    "train": "training.run",
    "RotamerError": "errors",
    "export": "library.export",
    "plot": "plots.library",
    "score": "scoring",
    "fit": "fitting.fit",
    "Library": "library.model",
    "load_library": "library.load",
    "Structure": "structure",
    "read_structure": "structure",
    "pack": "packing.pack",
    "Packed": "packing.pack",
    "rank": "ranking.rank",
    "Ranking": "ranking.ranking",
    "compare": "comparison",
    "Comparison": "comparison",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
