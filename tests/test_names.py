"""A name means one thing in the whole source tree."""

import ast
import importlib
import inspect
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ["corpora", "redpajama_v2", "coconut_data"]
SOURCES = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(path.relative_to(ROOT).as_posix())
    assert "Pipeline" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_no_module_has_the_name_of_a_public_function():
    """Importing a module such as `corpora.build` would put it in the place of the function `corpora.build`."""
    modules = map(importlib.import_module, [*PACKAGES, "corpora.llmc", "corpora.megatron"])
    functions = {name for module in modules for name in module.__all__ if inspect.isfunction(getattr(module, name))}
    assert "build" in functions
    clashes = [path for path in SOURCES if (path.parent.name if path.stem == "__init__" else path.stem) in functions]
    assert clashes == []
