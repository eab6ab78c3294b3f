"""The decorator of every numba kernel, and the cache that keeps the compiled code."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from rotamer_plugin\.([\w.]+) import", re.MULTILINE)
# All of fastmath but the promises of no NaN and no inf: NaN marks what is absent.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


class _Notice(event.Listener):
    """Say why the first run is slow. Loading from the cache is not a compile event."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith(_PACKAGE.name):
            self.given = True
            kept = "Later runs reuse them" if _cache_root() else "Set XDG_CACHE_HOME to keep them"
            print(f"rotamer: compiling kernels, for up to a minute. {kept}.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


class _Cache(FunctionCache):
    """Load a kernel without first importing numba's whole compiler, and scipy along with it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _cache_root() -> Path | None:
    """Return the first usable folder that no other user can write to, if there is one."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (numba.config.CACHE_DIR or home, None):
        try:
            root = Path(parent or tempfile.gettempdir(), f"rotamer-{user}")
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = root.lstat()
        except OSError:
            continue
        private = os.name == "nt" or (status.st_uid == user and not status.st_mode & 0o022)
        if private and os.access(root, os.W_OK):
            return root
    return None


@cache
def _digest(source: Path) -> str:
    """Hash a file with all that it imports from this package. Numba watches only the one file."""
    text = source.read_bytes()
    imported = [
        _PACKAGE / f"{name.decode().replace('.', '/')}.py" for name in _IMPORT.findall(text)
    ]
    parts = "".join(_digest(path) for path in imported if path.exists())
    return hashlib.sha256(text + parts.encode()).hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without bounds checks or the GIL, and keep the result on disk."""
    root, setting = _cache_root(), numba.config.CACHE_DIR
    compiled = numba.njit(
        function, nogil=True, fastmath=_FASTMATH, error_model="numpy", no_cfunc_wrapper=True
    )
    if root and not numba.config.DISABLE_JIT:
        try:
            numba.config.CACHE_DIR = str(root / _digest(Path(function.__code__.co_filename)))
            compiled._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = setting
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a small helper that only kernels call. It is compiled into each of them."""
    return numba.njit(
        function,
        forceinline=True,
        fastmath=_FASTMATH,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
