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
    "rotamer_states": "ranking.states",
    "pack_files": "batches.commands",
    "rank_files": "batches.commands",
    "score_files": "batches.commands",
    "Outcome": "batches.run",
    "Tally": "batches.run",
    "pack_arrays": "adapters.arrays",
    "add_side_chains": "adapters.modeller",
    "pack_trajectory": "adapters.trajectory",
    "populations": "adapters.populations",
    "Populations": "adapters.populations",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
