"""Who is to be credited for the documents of a build."""

from collections.abc import Iterable

from corpora.sources.base import OWN_FILES, Credit
from corpora.sources.catalog import source_class
from corpora.token_files.manifest import SourceRecord


def credit_of(source: SourceRecord) -> Credit:
    """The credit that a build has recorded. Version 1 recorded none, since each kind of source had just one."""
    if source.credit:
        return Credit(**{name: value for name, value in source.credit.items() if name in Credit._fields})
    credit = source_class(source.kind).credit
    return credit if isinstance(credit, Credit) else OWN_FILES


def joined_credit(credits: Iterable[Credit]) -> Credit:
    """One credit for several, where there is room for only one."""
    distinct = list(dict.fromkeys(credits))
    if len(distinct) == 1:
        return distinct[0]
    return Credit(
        "; ".join(each.title for each in distinct),
        terms="\n".join(f"{each.title}: {each.terms or each.license}" for each in distinct),
        citation="\n\n".join(each.citation for each in distinct if each.citation),
    )
