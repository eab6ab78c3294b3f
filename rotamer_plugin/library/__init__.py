"""The backbone-dependent rotamer library. Its angles are in degrees, as in its file formats."""

from typing import TYPE_CHECKING

from rotamer_plugin.lazy import lazy_exports

if TYPE_CHECKING:
    from rotamer_plugin.library.load import load_library as load_library
    from rotamer_plugin.library.model import Library as Library
else:
    __getattr__ = lazy_exports(__name__, {"Library": "model", "load_library": "load"})
