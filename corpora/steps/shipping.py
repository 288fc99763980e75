"""Getting a user's step from its file, and its function to a worker that does not share this process's memory."""

import functools
import importlib
import io
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from corpora.core.errors import OptionError, unknown
from corpora.core.options import digest


@dataclass(frozen=True)
class StepFile:
    """`FILE.py:NAME`. It holds the file's text, so a worker runs the same code even if the file is edited meanwhile."""

    path: str
    code: bytes
    name: str

    @classmethod
    def read(cls, path: str, name: str) -> "StepFile":
        file = Path(path).expanduser().absolute()
        try:
            return cls(str(file), file.read_bytes(), name)
        except OSError as error:
            raise OptionError(f"Cannot read the step's file {file}: {error.strerror}. Check the path.") from None

    def load(self) -> Any:
        """Run the file, once in each process, and return the object called `name`."""
        module_name = f"_corpora_step_{digest([self.path, self.code.hex()])[:12]}"
        if module_name not in sys.modules:
            module = sys.modules[module_name] = types.ModuleType(module_name)  # `dataclass` looks its module up here
            module.__file__ = self.path
            _add_to_path([os.path.dirname(self.path)])  # as for a script, which may import the files beside it
            try:
                exec(compile(self.code, self.path, "exec"), vars(module))
            except Exception as error:
                del sys.modules[module_name]
                raise _cannot_run(self.path, error) from error
        return _member(sys.modules[module_name], self.name, self.path)


def import_step(module: str, name: str) -> Any:
    """`MODULE:NAME`. As with `python -m`, the module may lie in the working folder."""
    _add_to_path([os.getcwd()])
    try:
        imported = importlib.import_module(module)
    except Exception as error:
        raise _cannot_run(module, error) from error
    return _member(imported, name, module)


def pack_function(
    function: Callable[..., Any], file: StepFile | None, step_name: str, copied: Iterable[types.ModuleType]
) -> Any:
    """An object that any pickler can store, and that turns into `function` when it is unpickled.

    The code and values that it uses of the `copied` modules travel with it. The worker imports all other modules.
    """
    if file is not None:  # the worker runs the file again, so that a model in it need not be picklable
        return _Call(_function_in, (file,))
    data = io.BytesIO()
    try:
        with _pickled_by_value(copied):
            _FunctionPickler(data).dump(function)
    except Exception as error:
        raise OptionError(
            f"The step {step_name!r} cannot be sent to a worker ({type(error).__name__}: {error}). Let the function "
            "load that value itself, through a function under @functools.cache, or use one worker."
        ) from error
    return _Call(_unpickled, (data.getvalue(), [os.path.abspath(folder) for folder in sys.path]))


@contextmanager
def _pickled_by_value(modules: Iterable[types.ModuleType]) -> Iterator[None]:
    added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


@dataclass(frozen=True)
class _Call:
    """Unpickles as the result of a call."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _FunctionPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A cached function is pickled by its name, which a worker cannot look up in a script. Send its code, and let
        # the worker fill a cache of its own: that is how a step loads a model once in each process.
        if isinstance(value, functools._lru_cache_wrapper):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _function_in(file: StepFile) -> Any:
    return file.load().function


def _unpickled(data: bytes, search_path: list[str]) -> Any:
    _add_to_path(search_path)  # the function may name modules that lie beside the user's script
    return pickle.loads(data)


def _add_to_path(folders: list[str]) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]


def _member(module: types.ModuleType, name: str, place: str) -> Any:
    if not hasattr(module, name):
        raise unknown(f"name in {place}:", name, [each for each in vars(module) if not each.startswith("_")])
    return getattr(module, name)


def _cannot_run(place: str, error: Exception) -> OptionError:
    return OptionError(
        f"Cannot load the step from {place}: {type(error).__name__}: {error}. Correct its name or its code."
    )
