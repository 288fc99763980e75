"""The Arrow types of users' columns: as Parquet and Arrow declare them, or as the first rows of JSON and CSV suggest.

Values of no one shape, such as the arguments of tool calls, are kept as JSON text. The type `JSON_TEXT` marks those
places while a file is read. In the result they are plain strings, which every version of `datasets` takes.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

JSON_TEXT = pa.json_()
AS_JSON = ":json"
"""After a column's name, this asks for its values as JSON text, whatever their shapes."""
TEXT_CELLS = b"text cells"
"""A key in the metadata of a schema that was sampled from CSV alone. It holds each column's `text_cell`, as JSON."""
MAX_EXACT_FLOAT = 2**53
"""A float64 holds every integer up to this one."""
MISSING_CELLS = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "\\N"})
"""How programs write a missing number or boolean in a CSV."""

_MAX_KEYS = 1000
"""Objects with more keys between them are mappings, such as word counts, and not records."""
_MAX_DEPTH = 24
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,400}|(?=\.))(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {spell(word): word == "true" for word in ("true", "false") for spell in (str, str.title, str.upper)}
_KINDS: dict[type, type] = {int: float, tuple: list}
_PLAIN = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def parse_cell(cell: str) -> Any:
    """The number or boolean that a CSV cell spells, None for a missing one, or else the text. `007` is text."""
    bare = cell.strip(" ")
    if bare in MISSING_CELLS:
        return None
    if number := _NUMBER.fullmatch(bare):
        value = float(bare) if number.lastindex else int(bare)
        return cell if abs(value) == math.inf else value
    return _BOOLEANS.get(bare, cell)


class ValueTally:
    """What the sampled rows hold at one place: a column, a field of its records, or the items of its lists."""

    def __init__(self, depth: int = 0) -> None:
        self.fields: dict[str, ValueTally] = defaultdict(lambda: ValueTally(depth + 1))
        self.text_cell: str | None = None
        """The first cell of a CSV that made the column text."""
        self._depth = depth
        self._kinds: Counter[type] = Counter()
        self._items: ValueTally | None = None
        self._lowest = self._highest = 0
        self._has_fraction = self._keys_differ = False
        self._other: Any = None

    def add(self, value: Any) -> None:
        if value is None or self._depth > _MAX_DEPTH:
            return
        kind = _KINDS.get(type(value), type(value))
        self._kinds[kind] += 1
        if type(value) is int:
            self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        elif kind is float:
            self._has_fraction = True
        elif kind is list:
            self._add_items(value)
        elif kind is dict:
            self._keys_differ |= self._kinds[dict] > 1 and value.keys() != self.fields.keys()
            for key, each in value.items():
                if key in self.fields or len(self.fields) <= _MAX_KEYS:
                    self.fields[key].add(each)
        elif kind not in (str, bool):  # from a Python generator, such as a date
            self._other = value

    def add_cell(self, cell: str) -> None:
        value = parse_cell(cell)
        self.add(value)
        if self.text_cell is None and (isinstance(value, str) or len(self._kinds) > 1):
            self.text_cell = cell[:80]

    def schema(self, is_complete: bool) -> pa.Schema:
        """The columns of the rows that were added. `is_complete` says that they were all of the data."""
        return pa.schema({name: tally.dtype(is_complete) for name, tally in self.fields.items()})

    def dtype(self, is_complete: bool, *, in_list: bool = False, is_item: bool = False) -> pa.DataType:
        """The type for these values.

        Where the values are of several kinds, the most common one decides, and the others will be bad rows. Inside a
        list, where a message's content may be a text or a list of parts, they are all kept, as JSON text.
        """
        if self._depth > _MAX_DEPTH or (in_list and len(self._kinds) > 1):
            return JSON_TEXT
        kind = self._kinds.most_common(1)[0][0] if self._kinds else None
        if kind is None:
            return pa.null()
        if kind is str or self.text_cell is not None:
            return pa.string()
        if kind is bool:
            return pa.bool_()
        if kind is float:
            return self._number_type(stays_whole=is_complete or in_list)
        if kind is list and self._items is not None:
            return pa.list_(self._items.dtype(is_complete, in_list=True, is_item=True))
        if kind is not dict:
            return _type_of_object(self._other)
        is_record = 0 < len(self.fields) <= _MAX_KEYS and all(isinstance(key, str) for key in self.fields)
        if not is_record or (self._keys_differ and in_list and not is_item):
            return JSON_TEXT
        return pa.struct({key: each.dtype(is_complete, in_list=in_list) for key, each in self.fields.items()})

    def _add_items(self, items: Sequence[Any]) -> None:
        self._items = self._items or ValueTally(self._depth + 1)
        if len(items) > 2 and set(map(type, items)) in ({int}, {float}):  # as in an embedding, whose extremes tell all
            items = [min(items), max(items)]
        for item in items:
            self._items.add(item)

    def _number_type(self, stays_whole: bool) -> pa.DataType:
        """Whole numbers get float64 if a later row may hold 3.5, unless that would round one of them."""
        is_large = max(-self._lowest, self._highest) > MAX_EXACT_FLOAT
        if self._has_fraction or not (is_large or stays_whole):
            return pa.float64()
        if self._lowest >= -(2**63) and self._highest < 2**63:
            return pa.int64()
        return pa.uint64() if self._lowest >= 0 and self._highest < 2**64 else JSON_TEXT


def common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """A type that holds the values of all of `types`, or else the first. Values that it cannot hold are bad rows."""
    result = types[0]
    for other in types[1:]:
        wider = promoted(result, other)
        result = result if wider is None else wider
    return result


def promoted(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """The type that Arrow widens two types to, such as int64 for int32 and int64. None if there is none."""
    try:
        schemas = [pa.schema({"column": first}), pa.schema({"column": second})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def plain_type(dtype: pa.DataType) -> pa.DataType:
    """A declared type without the encodings that only save space, such as dictionaries. A map is a list of pairs."""
    if pa.types.is_dictionary(dtype) or pa.types.is_run_end_encoded(dtype):
        return plain_type(dtype.value_type)
    if pa.types.is_map(dtype):
        return pa.list_(pa.struct({"key": plain_type(dtype.key_type), "value": plain_type(dtype.item_type)}))
    if pa.types.is_list_view(dtype) or pa.types.is_large_list_view(dtype):
        return pa.list_(plain_type(dtype.value_type))
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype if dtype == JSON_TEXT else plain_type(dtype.storage_type)
    return _PLAIN.get(dtype) or with_children(dtype, plain_type)


def result_type(dtype: pa.DataType) -> pa.DataType:
    """The type that a column has once it is read."""
    return pa.string() if dtype == JSON_TEXT else with_children(dtype, result_type)


def without_null_type(dtype: pa.DataType) -> pa.DataType:
    """A place where the sample had only nulls takes text, since later rows may well have values there."""
    return pa.string() if pa.types.is_null(dtype) else with_children(dtype, without_null_type)


def with_children(dtype: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """A struct or a list with `change` applied to the types directly inside it. Any other type stays as it is."""
    if pa.types.is_struct(dtype):
        return pa.struct([(field.name, change(field.type)) for field in dtype])
    if pa.types.is_large_list(dtype):
        return pa.large_list(change(dtype.value_type))
    if is_list(dtype):
        return pa.list_(change(dtype.value_type), getattr(dtype, "list_size", -1))
    return dtype


def is_list(dtype: pa.DataType) -> bool:
    return pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)


def _type_of_object(value: Any) -> pa.DataType:
    try:
        return pa.infer_type([value])
    except pa.ArrowException:
        return JSON_TEXT


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The columns of all of `schemas`, in the order in which they first appear."""
    types = defaultdict(list)
    for schema in schemas:
        for field in schema:
            types[field.name].append(plain_type(field.type))
    return pa.schema({name: without_null_type(common_type(each)) for name, each in types.items()})
