"""`corpora.Map` and `corpora.Filter`: steps that run a user's own function."""

import copy
import functools
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings
from corpora.core.documents import DOC_ID, TEXT, Documents
from corpora.core.errors import OptionError, StepError
from corpora.core.step import FAILS, Outcome, Step
from corpora.steps.identity import OpaqueValue, function_identity, own_modules
from corpora.steps.shipping import StepFile, import_step, pack_function

Self = TypeVar("Self", bound="UserStep")
Columns = dict[str, list[Any]]


class UserStep(Step):
    """What `Map` and `Filter` share: the function's arguments, its identity, and its errors."""

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any],
        needs: str | Iterable[str],
        batched: bool,
        name: str | None,
        version: str | int | None,
    ) -> None:
        kind = type(self).__name__
        if not callable(function):
            raise OptionError(f"{kind} takes a function, as in {kind}(lambda row: ...), but it got {function!r:.60}.")
        if inspect.iscoroutinefunction(function):
            raise OptionError(
                f"The function {_name_of(function)!r} is async, and a step is not awaited. "
                f"Wrap it, as in {kind}(lambda row: asyncio.run(function(row)))."
            )
        self._needs = [needs] if isinstance(needs, str) else list(needs)
        if not all(isinstance(column, str) for column in self._needs):
            raise OptionError(f'needs lists the names of columns, as in needs=["url"], but it is {needs!r}.')
        self.function, self.batched, self.version = function, bool(batched), version
        self._name = name or _name_of(function)
        self._identity = ""
        self._file: StepFile | None = None
        """Where it was loaded from, if it was named as FILE.py:NAME."""

    @property
    def name(self) -> str:
        return self._name or "step"

    @property
    def needs(self) -> Set[str]:
        return dict.fromkeys([TEXT, DOC_ID, *self._needs]).keys()

    def placed(self: Self, position: int) -> Self:
        """A copy for one run, where it is step number `position`, with the identity that its function has now."""
        step = copy.copy(self)
        step._name = self._name or f"step {position}"
        try:
            step._identity = function_identity(self.function, with_values=self.version is None)
        except (OpaqueValue, RecursionError) as error:
            cause = f"it refers to {error}" if isinstance(error, OpaqueValue) else "its values are nested too deeply"
            raise OptionError(
                f"Cannot tell whether the step {step.name!r} has changed since an earlier run: {cause}. "
                'Pass version="1" to the step, and change that whenever this value changes.'
            ) from None
        return step

    def settings(self) -> list[Any]:
        adds = {field.name: str(field.type) for field in self.adds}
        described = {"needs": sorted(self._needs), "adds": adds, "batched": self.batched, "function": self._identity}
        version = {} if self.version is None else {"version": str(self.version)}
        return [{"step": type(self).__name__, "name": self.name, **described, **version}]

    def __getstate__(self) -> dict[str, Any]:
        # Send a copy of what the identity covers. A worker that imported it would miss the values that a script has
        # set, and see edits made since. With a version, the module may hold a model, which only an import can load.
        copied = own_modules(self.function) if self.version is None else []
        # The standard pickle cannot carry a lambda or a closure. What takes the function's place unpickles as it.
        return {**vars(self), "function": pack_function(self.function, self._file, self.name, copied)}

    def __copy__(self: Self) -> Self:
        step = object.__new__(type(self))
        vars(step).update(vars(self))
        return step

    def __deepcopy__(self: Self, memo: Any) -> Self:
        return self  # `datasets` copies a stream for each change to it, and a model should not be copied along

    def _results(self, documents: Documents) -> tuple[Columns, Any]:
        """The documents as Python's lists, and what the function returned: a list of results, or one for the batch."""
        columns = {name: documents.column(name).to_pylist() for name in self.needs}
        if self.batched:
            return columns, self._call_on_batch(columns)
        results = []
        for values in zip(*columns.values(), strict=True):
            try:
                results.append(self.function(dict(zip(columns, values, strict=True))))
            except Exception as error:
                raise self._raised(error, f"the document {columns[DOC_ID][len(results)]}") from error
        return columns, results

    def _call_on_batch(self, columns: Columns) -> Any:
        def call(start: int, stop: int) -> Any:
            return self.function({name: values[start:stop] for name, values in columns.items()})

        def fails(start: int, stop: int) -> bool:
            try:
                call(start, stop)
            except Exception:
                return True
            return False

        start, stop = 0, len(columns[DOC_ID])
        try:
            return call(start, stop)
        except Exception as error:
            # Find the document that is to blame: keep the half of the batch on which the function fails again.
            while stop - start > 1:
                middle = (start + stop) // 2
                half = next((half for half in ((start, middle), (middle, stop)) if fails(*half)), None)
                if half is None:
                    break
                start, stop = half
            raise self._raised(error, _documents(columns[DOC_ID][start:stop])) from error

    def _one_for_each(self, values: Any, what: str, ids: list[str]) -> list[Any]:
        """What a batched function returned as a list, which must be as long as the batch."""
        for method in ("to_pylist", "tolist"):  # Arrow's; numpy's, torch's and pandas'
            values = getattr(values, method)() if hasattr(values, method) else values
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise self._wrong(f"{values!r:.60} as {what}", ids, "With batched=True, return a list, with an entry a row")
        values = list(values)
        if len(values) != len(ids):
            remedy = "Return one for each row: a step cannot add or remove rows, except through a Filter's verdicts"
            raise self._wrong(f"{len(values):,} rows of {what} in place of {len(ids):,}", ids, remedy)
        return values

    def _raised(self, error: Exception, where: str) -> StepError:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename != __file__]
        line = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
        is_column = isinstance(error, KeyError) and len(own) == 1
        remedy = f"If {error} is a column, add it to the step's needs=" if is_column else "Correct the function"
        return StepError(f"The step {self.name!r} failed on {where}: {type(error).__name__}: {error}{line}. {remedy}.")

    def _wrong(self, what: str, ids: list[str], remedy: str) -> StepError:
        return StepError(f"The step {self.name!r} returned {what}, for {_documents(ids)}. {remedy}.")


class Map(UserStep):
    """A step that changes a document's text, or adds columns to it.

    Args:
        function: Takes a row as a dict of `text`, `doc_id` and the columns in `needs`. Returns a dict of the columns
            that it changes or adds. Its result must depend on that row alone.
        needs: The other columns or signals that the function reads, or changes.
        adds: The new columns with their types, such as `{"quality": "float64"}`. A type is Arrow's, or its name.
        batched: Whether the function takes and returns a dict of lists, for many rows at once.
        name: What messages call the step. By default, the function's name.
        version: For a function that holds a model or another value whose changes cannot be seen. Results are reused
            until the function's code or this version changes.

    >>> count_lines = corpora.Map(lambda row: {"lines": row["text"].count("\\n")}, adds={"lines": "int64"})
    >>> corpora.build("notes", "tokens", steps=[count_lines, "lines >= 3"])  # doctest: +SKIP
    """

    changes_text = True

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Mapping[str, Any]],
        *,
        needs: str | Iterable[str] = (),
        adds: Mapping[str, Any] | None = None,
        batched: bool = False,
        name: str | None = None,
        version: str | int | None = None,
    ) -> None:
        super().__init__(function, needs, batched, name, version)
        if not isinstance(adds, Mapping | None):
            raise OptionError(
                f'adds gives each new column a type, as in adds={{"score": "float64"}}, but it is {adds!r}.'
            )
        if DOC_ID in (adds or {}):
            raise OptionError("A step cannot change doc_id, which traces a document to its file. Add another column.")
        self._adds = pa.schema({column: _arrow_type(kind) for column, kind in (adds or {}).items() if column != TEXT})

    @property
    def adds(self) -> pa.Schema:
        return self._adds

    def __call__(self, documents: Documents) -> Outcome:
        given, results = self._results(documents)
        ids = given[DOC_ID]
        if self.batched:
            self._check_columns(results, ids)
            returned = {
                name: self._one_for_each(values, f"the column {name!r}", ids) for name, values in results.items()
            }
        else:
            returned = {}
            for index, result in enumerate(results):
                self._check_columns(result, ids[index : index + 1])
                for name, value in result.items():
                    if name not in returned:
                        returned[name] = list(given.get(name) or [None] * len(ids))
                    returned[name][index] = value
        if returned.pop(DOC_ID, ids) != ids:
            raise self._wrong("another doc_id", ids, "Leave doc_id as it is: it traces a document to its file")
        types = {field.name: field.type for field in (*documents.table.schema, *self.adds)}
        columns = {name: self._column(name, values, types[name], ids) for name, values in returned.items()}
        # A function may hand back columns that it did not change, and one of them may be another name of the text.
        is_new = {name: name in self.adds.names or not columns[name].equals(documents.column(name)) for name in columns}
        return Outcome({name: column for name, column in columns.items() if is_new[name]})

    def _check_columns(self, result: Any, ids: list[str]) -> None:
        if not isinstance(result, Mapping):
            raise self._wrong(f"{result!r:.60}", ids, 'Return a dict of the columns that change, such as {"text": ...}')
        for name in result:
            if name not in self.needs and name not in self.adds.names:
                remedy = f'Declare a new column as in adds={{"{name}": "float64"}}, or name one that is there in needs='
                raise self._wrong(f"the column {name!r}, which it did not declare", ids, remedy)
        for name in self.adds.names:
            if name not in result:
                raise self._wrong(f"no column {name!r}, which it declared", ids, "Return it, with None for no value")

    def _column(self, name: str, values: list[Any], dtype: pa.DataType, ids: list[str]) -> pa.Array:
        def convert(some: list[Any]) -> pa.Array | None:
            try:
                return strings(some) if name == TEXT else _exact_array(some, dtype)
            except (pa.ArrowException, AttributeError, TypeError, ValueError, OverflowError):
                return None

        if (column := convert(values)) is not None:
            return column
        index = next((index for index, value in enumerate(values) if convert([value]) is None), 0)
        remedy = "Return valid text, and drop documents with a Filter" if name == TEXT else f"Return values of {dtype}"
        raise self._wrong(f"{values[index]!r:.60} as {name!r}", ids[index : index + 1], remedy)


class Filter(UserStep):
    """A step that keeps some documents. The ledger counts the others under `fails NAME`.

    Args:
        function: Takes a row as a dict of `text`, `doc_id` and the columns in `needs`. Returns whether to keep it. Its
            result must depend on that row alone.
        needs: The other columns or signals that the function reads.
        batched: Whether the function takes a dict of lists and returns a list, for many rows at once.
        name: NAME. By default the function's name, or `step 2` for a lambda in second place.
        version: For a function that holds a model or another value whose changes cannot be seen. Results are reused
            until the function's code or this version changes.

    >>> secure = corpora.Filter(lambda row: row["url"].startswith("https:"), needs=["url"], name="secure")
    >>> load_dataset("corpora", "c4", steps=[secure], streaming=True)  # doctest: +SKIP
    """

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any],
        *,
        needs: str | Iterable[str] = (),
        batched: bool = False,
        name: str | None = None,
        version: str | int | None = None,
    ) -> None:
        super().__init__(function, needs, batched, name, version)

    def __call__(self, documents: Documents) -> Outcome:
        given, results = self._results(documents)
        verdicts = self._one_for_each(results, "its verdicts", given[DOC_ID])
        for doc_id, verdict in zip(given[DOC_ID], verdicts, strict=True):
            # These are nearly always true, so a function that returns them by mistake would keep everything.
            if isinstance(verdict, Mapping | list | tuple | Iterator) or getattr(verdict, "ndim", False):
                raise self._wrong(f"{verdict!r:.60}", [doc_id], "Return True to keep a document, and False to drop it")
        return Outcome(drops={f"{FAILS}{self.name}": np.array([not verdict for verdict in verdicts], bool)})


def load_user_step(place: str, name: str) -> UserStep:
    """The `Map` or `Filter` called `name` in a file that ends in `.py`, or else in a module."""
    file = StepFile.read(place, name) if place.endswith(".py") else None
    found = file.load() if file else import_step(place, name)
    if not isinstance(found, UserStep):
        raise OptionError(
            f"{name} in {place} is a {type(found).__name__}, not a step. "
            f"Define one there, as in `step = corpora.Map({name})` or `corpora.Filter({name})`, and name that."
        )
    step = copy.copy(found)
    step._file = file
    return step


def _name_of(function: Any) -> str | None:
    """None for a lambda, which is named by its place among the steps."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    return None if name == "<lambda>" else name


def _arrow_type(kind: Any) -> pa.DataType:
    if isinstance(kind, pa.DataType):
        return kind
    name = (
        {int: "int64", float: "float64", str: "string", bool: "bool"}.get(kind, "") if isinstance(kind, type) else kind
    )
    if isinstance(name, str) and name.startswith("list<") and name.endswith(">"):
        return pa.list_(_arrow_type(name[5:-1]))
    try:
        return pa.type_for_alias(name)
    except (ValueError, TypeError, AttributeError):
        raise OptionError(
            f'{kind!r} is not a type for adds. Use "float64", "int64", "string", "bool", "list<string>" or any '
            "pyarrow type."
        ) from None


def _exact_array(values: list[Any], dtype: pa.DataType) -> pa.Array:
    """`pa.array` cuts 0.5 down to 0 where it is asked for integers, but a cast refuses to."""
    is_whole = pa.types.is_integer(dtype.value_type if pa.types.is_list(dtype) else dtype)
    if is_whole and "double" in str(pa.infer_type(values)):
        return pa.array(values).cast(dtype)
    return pa.array(values, dtype)


def _documents(ids: list[str]) -> str:
    return f"the document {ids[0]}" if len(ids) == 1 else f"the batch of documents from {ids[0]} to {ids[-1]}"
