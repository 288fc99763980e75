import os
import subprocess
import sys
from pathlib import Path

import pytest

from corpora.steps.identity import OpaqueValue, function_identity

SCRIPT = """
import dataclasses, enum, functools, json, logging, re, threading, typing
from collections import Counter
from pathlib import Path
import numpy as np

LIMITS, WORDS, UNUSED = {"low": 1, "high": [2.5]}, {"a", "b", "c"}, 1
PATTERN, WEIGHTS, log = re.compile("x+"), np.arange(3), logging.getLogger("mine")
class Side(enum.Enum):
    LEFT = 1
class Pair(typing.NamedTuple):
    first: int = 0
@dataclasses.dataclass
class Scorer:
    weight: float
    scale = 10
    def __call__(self, text): return self.weight * self.scale * self.length(text)
    @staticmethod
    def length(text): return len(text)
def logged(inner):
    @functools.wraps(inner)
    def wrapper(*args): return inner(*args)
    return wrapper
@functools.cache
def helper(n, power=2): return helper(n - 1) if n else LIMITS["low"] ** power
@logged
def wrapped(text): return text.lower()
def make(suffix):
    strip, scorer = functools.partial(PATTERN.sub, "y"), Scorer(0.5)
    def step(row):
        log.info(json.dumps(Counter(row)), Side.LEFT, Pair(), Path("model.bin"), np.log(WEIGHTS))
        return [helper(1), scorer(strip(wrapped(row["text"])) + suffix), [w in WORDS and w in {"p", "q"} for w in row]]
    return step
step = make("!")
"""


def identity(script, name="mine", file=None, **options):
    module = sys.modules[name] = type(sys)(name)
    try:
        exec(compile(script, file or f"{name}.py", "exec"), vars(module))
        return function_identity(module.step, **options)
    finally:
        del sys.modules[name]


CODE_EDITS = [("n - 1", "n - 2"), ("text.lower", "text.upper"), ("len(text)", "hash(text)"), ('"q"', '"r"')]
VALUE_EDITS = [
    *[
        ('"!"', '"?"'),
        ("2.5", "2.6"),
        ('"c"', '"d"'),
        ("x+", "x*"),
        ("arange(3)", "arange(4)"),
        ("LEFT = 1", "LEFT = 2"),
    ],
    *[("0.5", "0.6"), ("scale = 10", "scale = 11"), ("power=2", "power=3"), ('"y"', '"z"'), ("model.bin", "other.bin")],
    ("int = 0", "int = 1"),
]


@pytest.mark.parametrize("edit", CODE_EDITS + VALUE_EDITS)
def test_an_edit_changes_it(edit):
    assert identity(SCRIPT.replace(*edit)) != identity(SCRIPT)


def test_other_changes_do_not():
    moved = "# A comment.\n\n" + SCRIPT.replace("}, 1\n", "}, 2\n") + "def other(): pass\nstep({'text': 'a'})\n"
    assert identity(moved, "renamed") == identity(SCRIPT)


def test_it_is_the_same_in_every_process():
    Path("mine.py").write_text(f"{SCRIPT}\nfrom corpora.steps.identity import *\nprint(function_identity(step))")
    for seed in "12":
        done = subprocess.run(
            [sys.executable, "mine.py"], capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        assert done.stdout.decode().strip() == identity(SCRIPT), done.stderr


def test_a_model_is_opaque_and_a_version_still_follows_the_code():
    script = SCRIPT.replace("np.arange(3)", "threading.Lock()")
    with pytest.raises(OpaqueValue, match="WEIGHTS, a lock"):
        identity(script)
    versioned = identity(script, with_values=False)
    assert identity(script.replace("2.5", "2.6"), with_values=False) == versioned
    assert all(identity(script.replace(*edit), with_values=False) != versioned for edit in CODE_EDITS)


def test_a_factory_or_decorator_of_another_file_is_seen_through(monkeypatch):
    Path("tools_of_mine.py").write_text(
        "import functools\ndef above(n): return lambda row: row > n\n"
        "def safe(f): return functools.wraps(f)(lambda row: f(row))\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    script = "from tools_of_mine import *\nlimit = above(1)\n@safe\ndef step(row): return limit(row) + 5"
    assert len({identity(script.replace(*edit)) for edit in [("", ""), ("(1)", "(2)"), ("5", "6")]}) == 3


HIDDEN = {
    "an attribute of a function": "def step(row): return row > step.limit\nstep.limit = 1",
    "a defaultdict's default": "scores = collections.defaultdict(lambda: 1)\ndef step(row): return scores[row]",
    "a method of an enum": """
class Mode(enum.Enum):
    A = "a"
    def apply(self, row): return row + 1
MODE = Mode.A
def step(row): return MODE.apply(row)
""",
    "an argument of a decorator class": """
class Cut:
    def __init__(self, function, length): self.length = length; functools.update_wrapper(self, function)
    def __call__(self, row): return self.__wrapped__(row)[: self.length]
step = Cut(lambda row: row, 1)
""",
    "an attribute of a dict": """
class Table(dict):
    def __missing__(self, key): return self.default
table = Table()
table.default = 1
def step(row): return table[row]
""",
    "an attribute of a dataclass that is no field": """
@dataclasses.dataclass
class Longer:
    words: dataclasses.InitVar[int]
    def __post_init__(self, words): self.letters = words * 5
    def __call__(self, row): return len(row) > self.letters
step = Longer(1)
""",
    "a static __call__": "class Step:\n    @staticmethod\n    def __call__(row): return row + 1\nstep = Step()",
    "a __call__": "class Step:\n    def __call__(self, row): return row + 1\nstep = Step()",
}


@pytest.mark.parametrize("file", ["mine.py", "<string>"])  # the second is that of `python -c` and `exec`
@pytest.mark.parametrize("place", HIDDEN)
def test_an_edit_is_seen_in(place, file):
    script = f"import collections, dataclasses, enum, functools\n{HIDDEN[place]}"
    assert identity(script, file=file) == identity(script, file=file) != identity(script.replace("1", "2"), file=file)


def test_the_order_of_a_set_of_own_objects_does_not_count():
    script = """
import typing
class Pair(typing.NamedTuple):
    first: int
    def __hash__(self): return 0  # so that the set keeps the order in which it was filled
ALLOWED = set(map(Pair, ORDER))
def step(row): return row in ALLOWED
"""
    assert identity(script.replace("ORDER", "[1, 2, 3]")) == identity(script.replace("ORDER", "[3, 2, 1]"))
