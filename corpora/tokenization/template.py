"""The ids that a tokenizer puts around every text, such as a BOS."""

from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Tokens


class Template(NamedTuple):
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def around(self, tokens: Tokens) -> Tokens:
        """The same documents, each inside this template."""
        added = self.before + self.after
        if not added:
            return tokens
        offsets = tokens.offsets + np.arange(len(tokens.offsets)) * len(added)
        places = [offsets[:-1] + step for step in range(len(self.before))]
        places += [offsets[1:] + step for step in range(-len(self.after), 0)]
        ids = np.empty(offsets[-1], tokens.ids.dtype)
        is_text = np.ones(len(ids), bool)
        for place, token in zip(places, added, strict=True):
            ids[place], is_text[place] = token, False
        ids[is_text] = tokens.ids
        return Tokens(ids, offsets)


def find_template(plain: list[int], full: list[int]) -> Template | None:
    """The template that turns one text's `plain` ids into its `full` ids, if there is one."""
    for start in range(len(full) - len(plain) + 1):
        if full[start : start + len(plain)] == plain:
            return Template(tuple(full[:start]), tuple(full[start + len(plain) :]))
    return None
