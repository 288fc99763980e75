"""Turning a rule such as `ccnet_perplexity < p30` into a rule with a number for each language."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from corpora.core.errors import OptionError
from redpajama_v2.report.saved import read_report
from redpajama_v2.rules import Bound, Rule


@dataclass(frozen=True)
class Quantiles:
    location: str | None
    percentiles: dict[str, dict[str, list[float] | None]]
    """By language and term: p0 to p100, or None where no document had a score."""

    @classmethod
    def open(cls, location: str | None) -> "Quantiles":
        """Without a report, only rules that have no quantile can be resolved."""
        languages = {} if location is None else read_report(location).languages
        percentiles = {
            code: {term: signal.quantiles for term, signal in language.signals.items()}
            for code, language in languages.items()
        }
        return cls(location, percentiles)

    def resolve(self, rules: Sequence[Rule], languages: Sequence[str]) -> tuple[Rule, ...]:
        """Each quantile rule becomes one for each of `languages` that the report has numbers for.

        A selection may name more languages than its mirror holds, so it is `require` that refuses the others.
        """
        if self.location is not None and not any(rule.has_quantiles for rule in rules):
            raise OptionError(
                "report= (--report) only gives numbers to rules such as 'ccnet_perplexity < p30', and there is none. "
                "To apply a page's thresholds, copy its --filter flags; or leave the report out."
            )
        resolved = []
        for rule in rules:
            if not rule.has_quantiles:
                resolved.append(rule)
                continue
            if self.location is None:
                raise OptionError(
                    f"The rule {str(rule)!r} has a quantile, which needs a saved report. Make one with "
                    "`corpora redpajama report --out report.html`, and name it in report= (--report)."
                )
            for language in filter(rule.applies_to, sorted(languages)):
                if scores := self.percentiles.get(language, {}).get(str(rule.term)):
                    bounds = [Bound(b.symbol, scores[int(b.number)]) if b.is_quantile else b for b in rule.bounds]
                    resolved.append(replace(rule, bounds=tuple(bounds), language=language))
        return tuple(dict.fromkeys(resolved))

    def require(self, rules: Sequence[Rule], languages: Sequence[str]) -> None:
        """Refuse a quantile rule that has no number for one of the languages that will be read."""
        for rule in (rule for rule in rules if rule.has_quantiles):
            for language in filter(rule.applies_to, languages):
                if problem := self._problem(language, str(rule.term)):
                    raise OptionError(f"The report {self.location} cannot resolve {str(rule)!r}: {problem}.")

    def _problem(self, language: str, term: str) -> str | None:
        if language not in self.percentiles:
            covered = ", ".join(self.percentiles)
            return f"it covers {covered}, not {language}. Narrow languages, or make a report that includes {language}"
        if term not in self.percentiles[language]:
            return f"it did not measure {term}. Make it again with --filter '{term} is not null'"
        if self.percentiles[language][term] is None:
            return (
                f"none of its {language} documents has that score. Use another signal, narrow languages, "
                "or give the rule for one language, as in 'en: ccnet_perplexity < p30'"
            )
        return None
