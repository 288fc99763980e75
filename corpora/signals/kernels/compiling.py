"""Compiling kernels with numba, and keeping the machine code for later runs.

numba's own cache is not enough. It needs a writable folder even to read, it misses edits to a function in another
file, and simultaneous writers can mix up its files. So numba works in a private temporary folder, and the user's cache
holds one archive of that folder for each entry point. An archive is replaced atomically, and needs no lock.
"""

import hashlib
import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from corpora.core.errors import CorporaError, warn
from corpora.io.atomic import atomic_path
from corpora.io.user_cache import user_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without its runtime (`_nrt`), numba cannot allocate, and no longer counts references to arrays at every call.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
logger = logging.getLogger("corpora")


def kernel(function: Function) -> Function:
    """Mark a function that other kernels call."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Mark a kernel that runs for each character or word, where a call would cost more than the work."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class EntryPoint:
    """Mark a kernel that Python calls. Its first call loads it from the cache, or compiles it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            with global_compiler_lock:
                self._compiled = self._compiled or _load(self._function, arguments)
        return self._compiled(*arguments)


def _load(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if numba.config.DISABLE_JIT:
        raise CorporaError("Text is analysed by kernels that numba compiles. Unset NUMBA_DISABLE_JIT.")
    archive = kernel_folder() / f"{function.__name__}.zip"
    signature = tuple(map(numba.typeof, arguments))
    with tempfile.TemporaryDirectory() as folder:
        dispatcher = _dispatcher(function, folder)
        if not (_unpack(archive, folder) and _load_saved(dispatcher, signature)):
            logger.warning(
                "Compiling the text kernel %s, which can take half a minute. Later runs load it from %s.",
                function.__name__,
                archive.parent,
            )
            dispatcher.compile(signature)
            _pack(folder, archive)
    dispatcher.disable_compile()
    return dispatcher


def _load_saved(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Give a dispatcher the machine code in its cache folder. False if numba finds none that fits.

    `dispatcher.compile` would load it too, but first imports the whole compiler and every installed plug-in, which
    takes longer than analysing 50 MB of text. numba has no public way around that, so this calls a private method.
    """
    rtsys.initialize(dispatcher.targetctx)  # the machine code may call numba's runtime to raise an exception
    saved = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
    if saved is not None:
        dispatcher.add_overload(saved)
    return saved is not None


def _dispatcher(function: Callable[..., Any], folder: str) -> Any:
    """numba chooses a function's cache folder from a global setting, which is put back for the user's own code."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache()) / f"kernels-{_fingerprint()}"


@cache
def _fingerprint() -> str:
    """A hash of everything that decides the machine code. The nodes of a cluster may share a cache, but not a CPU."""
    package = Path(__file__).parent.parent
    cpu = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    config = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "CPU_NAME", "CPU_FEATURES", "OPT")]
    hasher = hashlib.sha256(repr((str(package), sys.version, numba.__version__, cpu, config)).encode())
    for module in sorted(package.rglob("*.py")):
        hasher.update(module.read_bytes())
    return hasher.hexdigest()[:16]


def _unpack(archive: Path, folder: str) -> bool:
    """False if the archive is missing or damaged."""
    try:
        with zipfile.ZipFile(archive) as file:
            if file.testzip() is not None:
                return False
            file.extractall(folder)
    except (OSError, EOFError, zipfile.BadZipFile):
        return False
    return True


def _pack(folder: str, archive: Path) -> None:
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(archive) as temporary, zipfile.ZipFile(temporary, "w") as file:
            for path in Path(folder).rglob("*"):
                file.write(path, path.relative_to(folder))
    except OSError as error:
        warn(
            f"Cannot save a compiled kernel in {archive.parent}: {error.strerror}. Every run will compile it again, "
            "until CORPORA_CACHE or NUMBA_CACHE_DIR names a writable folder."
        )
