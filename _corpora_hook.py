"""Tells `datasets` our three names, so that the stock `load_dataset` finds their builders.

`datasets` has no plug-in point, so we wrap the function that turns a name into a module. A .pth file calls `arm` at
the start of every Python process; this module therefore imports nothing, not even `typing`, until `datasets` is
imported. `CORPORA_NO_HOOK=1` switches it off.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

NAMES = ("redpajama_v2", "corpora", "coconut_data")
_FACTORY = "dataset_module_factory"
_HOLDERS = ("datasets", "datasets.load", "datasets.inspect", "datasets.commands.test")
"""The modules that hold a reference of their own to a function of `datasets.load`."""
_BUILDER_PREFIX = "<llm-corpora>/"
"""A path with this prefix before one of our names always means our builder, even if a folder has that name."""
_asking: "set[str]" = set()
"""The modules that our finder is asking the others about."""


def arm() -> None:
    """Wrap `datasets` now if it is loaded, or else as soon as it is. Calling it again changes nothing."""
    if os.environ.get("CORPORA_NO_HOOK", "0") not in ("", "0"):
        return
    _wrap_datasets()
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """An import finder that wraps `datasets` once it is imported, and keeps data folders from hiding our packages.

    It finds no module itself. It asks the finders after it, and adjusts what they find.
    """

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        # `_asking` prevents endless recursion: another finder may delegate as we do, and ask us about the same module.
        if name not in (*NAMES, "datasets.load", "datasets.commands.test") or name in _asking:
            return None
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :] if cls in sys.meta_path else sys.meta_path
        _asking.add(name)
        try:
            found = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
            # Python takes a data folder for a namespace package, which has no origin. In an editable install that
            # would hide our package of the same name, so look further.
            spec = next((each for each in found if each and (each.origin or name not in NAMES)), None)
        finally:
            _asking.discard(name)
        if name in NAMES or spec is None or spec.loader is None:
            return spec
        run = spec.loader.exec_module

        def run_and_wrap(module: "ModuleType") -> None:
            run(module)
            if module.__name__ == name:  # a zip file's loader serves all of its modules
                _wrap_datasets()

        spec.loader.exec_module = run_and_wrap  # type: ignore[method-assign]
        return spec


def _wrap_datasets() -> None:
    load = sys.modules.get("datasets.load")
    if not hasattr(load, _FACTORY):  # it is not imported yet, or it is someone else's `datasets` package
        return
    _replace(load, _FACTORY, _factory)
    _replace(load, "load_dataset", _routed)
    _replace(load, "load_dataset_builder", _routed)
    if command := getattr(sys.modules.get("datasets.commands.test"), "TestCommand", None):
        _replace(command, "run", _routed_command)


def _replace(owner: "Any", attribute: str, wrap: "Callable[[Any], Any]") -> None:
    """Replace a function with `wrap(function)`, once, and wherever `datasets` has imported it."""
    import functools

    stock = getattr(owner, attribute, None)
    if stock is None or hasattr(stock, "knows_corpora"):
        return
    wrapper: Any = functools.wraps(stock)(wrap(stock))
    wrapper.knows_corpora = True
    for holder in (owner, *map(sys.modules.get, _HOLDERS)):
        if getattr(holder, attribute, None) is stock:
            setattr(holder, attribute, wrapper)


def _factory(stock: "Any") -> "Any":
    def factory(path: str, revision: "Any" = None, *args: "Any", **kwargs: "Any") -> "Any":
        name = _our_name(os.fspath(path))
        if name is None:
            return stock(path, revision, *args, **kwargs)
        # Pass `revision` on to the builder, since `datasets` gives it only to the factory. Make a new dict each time,
        # because callers pop from it.
        arguments = {"dataset_name": name, **({"revision": str(revision)} if revision else {})}
        return sys.modules["datasets.load"].DatasetModule(f"{name}.builder", None, arguments)

    return factory


def _routed(stock: "Any") -> "Any":
    """Wrap a loading function so that it calls `_route`. The factory cannot, as it sees no config name or options."""

    def load(path: str, name: "Any" = None, *args: "Any", **options: "Any") -> "Any":
        given = {"data_dir": args[0], **options} if args else options
        return stock(_route(path, name, given), name, *args, **options)

    return load


def _routed_command(stock: "Any") -> "Any":
    def run(command: "Any") -> "Any":
        command._dataset = _route(command._dataset, command._name, {"data_dir": command._data_dir})
        return stock(command)

    return run


def _route(path: str, config_name: "str | None", options: "dict[str, Any]") -> str:
    """Where a data folder has one of our names, choose between that folder and our builder."""
    if path not in NAMES or _our_name(path):
        return path
    try:
        from corpora.hf.calls import is_for_builder
    except ModuleNotFoundError:  # the user's own module is called `corpora`, and so our builders are out of reach
        return path
    return _BUILDER_PREFIX + path if is_for_builder(path, config_name, options) else path


def _our_name(path: str) -> "str | None":
    """The name that `path` stands for: a bare name, or one of our package folders, but never a user's data folder."""
    name = os.path.basename(os.path.normpath(path))
    if name not in NAMES:
        return None
    if not os.path.isdir(path):
        return name if path in (name, _BUILDER_PREFIX + name) else None
    entries = {entry for entry in os.listdir(path) if not entry.startswith(".")}
    is_package = {"builder.py", "py.typed"} <= entries
    holds_no_data = entries <= {"README.md"}  # what `datasets-cli test NAME --save_info` leaves behind
    return name if is_package or (holds_no_data and path == name) else None
