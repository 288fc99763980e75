"""Finding the values in JSON that is not one row a line, without holding the whole file."""

import json
import re
from collections.abc import Generator, Iterator

import msgspec

from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.rows import Frame, OpenText, Request, fields_of
from corpora.io.storage import BUFFER_BYTES

_KEY_OF_ARRAY = re.compile(rb'"([^"\\]*)"\s*:\s*\[\s*[{"]')
_SPACE = re.compile(r"[ \t\r\n]*")
_LOOKAHEAD = 32
"""A value or an error this near the end of what has been read may be only the start of a number or a word."""


class JsonValues:
    """The elements of an array, or objects one after another, with one of them in memory at a time.

    `json` finds where each ends. It sees the bytes as Latin-1, so that an index into the window counts bytes.
    """

    def __init__(self, request: Request, text: OpenText) -> None:
        self._request = request
        self._head, self._stream = text.head, text.stream
        self._scan = json.JSONDecoder(strict=False, parse_int=len).raw_decode
        self._window, self._at = "", 0
        self._offset, self._line = text.offset, request.start.line

    def frames(self, is_array: bool) -> Iterator[Frame]:
        if is_array and not self._request.start.offset and self._next_character():
            self._take(1)
        yield from self._elements()
        if is_array:
            self._expect("]")
        if self._next_character():
            raise self._malformed("more follows the end of the data")

    def frames_under_field(self) -> Iterator[Frame]:
        """The elements of the array under `field`, in each of the file's objects. Most files have one object."""
        field = str(self._request.dialect.field)
        while first := self._next_character():
            if first == "[":
                raise self._wrong_field("it is an array, which has no keys. Leave field out")
            if first != "{":
                raise self._malformed("Expecting an object")
            keys: list[str] = []
            if not (yield from self._search_object(field, keys)):
                raise self._wrong_field(f"it has no such key. Its keys are {keys}. Name the one that holds the records")

    def _search_object(self, path: str, keys: list[str]) -> Generator[Frame, None, bool]:
        """Read one object, and yield the records at `path`, in which dots lead into nested objects.

        Returns whether the path exists. The first keys that it meets are added to `keys`, for a message.
        """
        is_found = False
        for key in self._keys():
            keys += [key] if len(keys) < 50 else []
            if key == path:
                is_found = True
                yield from self._records()
            elif path.startswith(f"{key}.") and self._next_character() == "{":
                is_found |= yield from self._search_object(path[len(key) + 1 :], keys)
            else:
                self._skip_value()
        return is_found

    def _records(self) -> Iterator[Frame]:
        """The value under `field`: an array, or as in `datasets` an object of columns, of which one can be read."""
        names = list(fields_of(self._request.record))
        keys: list[str] = []
        if self._next_character() == "[":
            self._take(1)
            yield from self._elements()
            self._expect("]")
        elif self._next_character() != "{" or len(names) > 1 or not (yield from self._search_object(names[0], keys)):
            remedy = f"It holds the keys {keys}, which field can reach with a dot" if keys else "Name another key"
            raise self._wrong_field(f"the value of that key is no array of records. {remedy}")

    def _keys(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller reads the value of each."""
        self._take(1)
        while self._next_character() == '"':
            key = self._take(self._value_size()).encode("latin-1").decode(errors="replace")
            self._expect(":")
            self._next_character()
            yield json.loads(key, strict=False)
            if self._next_character() == ",":
                self._take(1)
        self._expect("}")

    def _skip_value(self) -> None:
        """Skip one value.

        An array is skipped element by element, since it may be another split and too large to hold.
        """
        if self._next_character() == "[":
            self._take(1)
            for _ in self._elements():
                pass
            self._expect("]")
        else:
            self._take(self._value_size())

    def _elements(self) -> Iterator[Frame]:
        while self._next_character() not in ("", "]"):
            offset, line, value = self._offset, self._line, self._take(self._value_size())
            yield offset, line, len(value), value.encode("latin-1")
            if self._next_character() == ",":
                self._take(1)

    def _expect(self, character: str) -> None:
        if not self._next_character():
            raise EOFError(f"it ends where {character!r} should follow")
        if self._next_character() != character:
            raise self._malformed(f"Expecting {character!r}")
        self._take(1)

    def _next_character(self) -> str:
        """Skip white space, and return the next character, or "" at the end of the file."""
        while True:
            self._take(_SPACE.match(self._window, self._at).end() - self._at)  # type: ignore[union-attr]
            if self._at < len(self._window) or not self._read_more():
                return self._window[self._at : self._at + 1]

    def _value_size(self) -> int:
        while True:
            try:
                size = self._scan(self._window, self._at)[1] - self._at
            except json.JSONDecodeError as error:
                if error.pos + _LOOKAHEAD < len(self._window) and not error.msg.startswith("Unterminated"):
                    raise self._malformed(error.msg) from None
                if not self._read_more():
                    raise EOFError(f"it ends within the value that starts on line {self._line}") from None
            except RecursionError:
                raise self._malformed("it is nested too deeply") from None
            else:
                if self._at + size + _LOOKAHEAD < len(self._window) or not self._read_more():
                    return size

    def _take(self, size: int) -> str:
        taken = self._window[self._at : self._at + size]
        self._at += size
        self._offset += size
        self._line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        reader, held = self._request.reader, len(self._window) - self._at
        if held > reader.max_line_bytes + _LOOKAHEAD:
            error = too_long(self._request, self._head, "value")
            raise DataError(f"{redact_url(self._request.file.url)}, line {self._line}: {error}.", error.reason)
        more = self._stream.read(max(BUFFER_BYTES, held))  # doubling keeps the rescans of a long value linear
        self._window, self._at = self._window[self._at :] + more.decode("latin-1"), 0
        return bool(more)

    def _wrong_field(self, cause: str) -> DataError:
        where = f"{redact_url(self._request.file.url)}, line {self._line}"
        return DataError(f"{where}: field={self._request.dialect.field!r} was given, but {cause}.")

    def _malformed(self, cause: str) -> DataError:
        near = self._window[self._at : self._at + 48].encode("latin-1")
        where = f"{redact_url(self._request.file.url)}, from line {self._line}"
        return DataError(f"{where}: this is not JSON ({cause}). It starts with {near!r}. Correct the file.")


def field_hint(request: Request, head: bytes, row: bytes) -> str:
    """A sentence that suggests `field`, if `row` is the file's first and holds an array of records under some key."""
    if not request.reader.column_option or not head.lstrip().startswith(row.lstrip()[:256]):
        return ""
    try:
        members = msgspec.json.decode(row, type=dict[str, msgspec.Raw])
        keys = [key for key, value in members.items() if re.match(rb'\[\s*[{"]', memoryview(value))]
    except (ValueError, msgspec.DecodeError, RecursionError):  # the row is only the start of the object
        keys = [key.decode(errors="replace") for key in _KEY_OF_ARRAY.findall(head)[:1]]
    choices = " or ".join(f'field="{key}"' for key in keys[:5])
    return f". If the file holds its records under one key, pass {choices} (--field)" if keys else ""


def too_long(request: Request, head: bytes, what: str) -> DataError:
    error = request.reader.too_long(what)
    is_object = request.dialect.field is None and head.lstrip().startswith(b"{")
    return DataError(f"{error}{field_hint(request, head, head) if is_object else ''}", error.reason)
