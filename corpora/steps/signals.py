"""The step that computes quality signals from the text. Users do not name it: the chain inserts it where needed."""

from collections.abc import Iterable, Set

import numpy as np
import pyarrow as pa

from corpora.core.arrays import to_arrow
from corpora.core.documents import TEXT, Documents
from corpora.core.step import Outcome, Step
from corpora.signals import (
    LIST_SIGNALS,
    MAX_DOCUMENT_BYTES,
    SIGNAL_TYPES,
    WordLists,
    compute,
    load_kernels,
    load_wordlists,
    too_long,
)
from corpora.signals.wordlists import PUBLISHED

DEFAULT_LANGUAGE = "en"


class SignalWordLists:
    """The option `wordlists`. Published lists are fetched only when a signal needs them."""

    def __init__(self, given: str | None = None) -> None:
        self._given = given
        self._loaded: dict[str, WordLists] = {}

    def identity(self) -> str | None:
        """What stands for the option in cache keys and manifests: a language code, or a hash of a folder's entries."""
        return self._given if self._given is None or self._given in PUBLISHED else self.for_language(None).digest()

    def for_language(self, language: str | None) -> WordLists:
        """The lists that the user chose, or else those of the documents' language, or else the English ones."""
        name = self._given or language or DEFAULT_LANGUAGE
        if name not in self._loaded:
            self._loaded[name] = load_wordlists(name)
        return self._loaded[name]


class ComputeSignals(Step):
    """Adds a column for each of some signals, from one scan of the text."""

    name = "signals"
    max_text_bytes = MAX_DOCUMENT_BYTES

    def __init__(self, names: Iterable[str], wordlists: SignalWordLists, languages: Iterable[str | None]) -> None:
        self._names = tuple(names)
        self._wordlists = wordlists if any(name in LIST_SIGNALS for name in self._names) else None
        self._languages = list(languages)
        """The languages whose lists `prepare` fetches, so that the workers need no network."""

    @property
    def needs(self) -> Set[str]:
        return {TEXT}

    @property
    def adds(self) -> pa.Schema:
        return pa.schema({name: SIGNAL_TYPES[name] for name in self._names})

    def check_languages(self, languages: Iterable[str]) -> None:
        self._languages = list(languages)

    def prepare(self) -> None:
        if self._wordlists:
            for language in self._languages:
                self._wordlists.for_language(language)
        load_kernels("wordlists" if self._wordlists else "quality")

    def __call__(self, documents: Documents) -> Outcome:
        texts = documents.column(TEXT)
        if (is_too_long := too_long(texts)).any():  # only a dropped document can be, and it is shown with nulls
            texts = texts.take(to_arrow(np.arange(documents.size), ~is_too_long))
        wordlists = self._wordlists.for_language(documents.language) if self._wordlists else None
        return Outcome(compute(texts, self._names, wordlists))
