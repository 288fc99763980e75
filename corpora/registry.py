"""Names that are resolved on use: the only place where the base package mentions the others."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

DEFAULT_TOKENIZER = "openai-community/gpt2"
WIKITEXT_NAMES = ("wikitext-2-v1", "wikitext-2-raw-v1", "wikitext-103-v1", "wikitext-103-raw-v1")


class NamedCorpus(NamedTuple):
    repo: str
    title: str
    license: str
    """The Hub's id for it. It is used if the card names none, as in a copy without a card."""


# The Hub datasets that have a name of their own. A row here is all that a new one needs.
NAMED_CORPORA = {
    "fineweb": NamedCorpus("HuggingFaceFW/fineweb", "FineWeb", "odc-by"),
    "fineweb-edu": NamedCorpus("HuggingFaceFW/fineweb-edu", "FineWeb-Edu", "odc-by"),
    "fineweb-2": NamedCorpus("HuggingFaceFW/fineweb-2", "FineWeb2", "odc-by"),
    "finemath": NamedCorpus("HuggingFaceTB/finemath", "FineMath", "odc-by"),
    "dclm": NamedCorpus("mlfoundations/dclm-baseline-1.0", "DCLM-baseline", "cc-by-4.0"),
    "openwebtext": NamedCorpus("Skylion007/openwebtext", "OpenWebText", "cc0-1.0"),
    "tinystories": NamedCorpus("roneneldan/TinyStories", "TinyStories", "cdla-sharing-1.0"),
}

# The names of `load_dataset("corpora", name)`.
CORPORA = {
    **dict.fromkeys(WIKITEXT_NAMES, "corpora.sources.wikitext:WikiText"),
    "c4": "corpora.sources.c4:C4",
    "pile": "corpora.sources.pile:Pile",
    "files": "corpora.sources.files:Files",
    **dict.fromkeys(["hub", *NAMED_CORPORA], "corpora.sources.hub_dataset:HubDataset"),
    "tokens": "corpora.sources.tokens:TokenFiles",
    "hellaswag": "corpora.sources.multiple_choice:HellaSwag",
    "mmlu": "corpora.sources.multiple_choice:Mmlu",
}
SOURCES = {**CORPORA, "redpajama_v2": "redpajama_v2.source:RedPajama"}


def family_of(source: str) -> str:
    """What help and messages call a source. The four WikiTexts share one name, and so do the Hub datasets."""
    return "wikitext" if source in WIKITEXT_NAMES else "hub" if source in NAMED_CORPORA else source


# Who takes the options of each class, for the error about an option that is given to another source.
OPTION_OWNERS = [
    ("the text sources", "corpora.steps.cleaning:Cleaning"),
    ("the text sources", "corpora.routing:Tokenizing"),
    ("the text sources", "corpora.packing.blocks:Packing"),
    *((family_of(name), target) for name, target in SOURCES.items()),
    ("coconut_data", "coconut_data.source:CoconutSource"),
]
# The built-in steps. Each class has `from_argument(text after the colon, storage)`.
STEPS = {
    "fineweb": "corpora.steps.fineweb:FineWebFilters",
    "c4_lines": "corpora.steps.fineweb:C4Lines",
    "mask_pii": "corpora.steps.pii:MaskPii",
    "block_domains": "corpora.steps.domains:BlockDomains",
}
# The benchmarks that `decontaminate` knows by name.
BENCHMARKS = {
    "hellaswag": SOURCES["hellaswag"],
    "mmlu": SOURCES["mmlu"],
    "gsm8k": "coconut_data.catalog:Gsm8k",
    "prosqa": "coconut_data.catalog:ProsQa",
}
# The sources that a report treats in a way of their own. Each class is a `corpora.reports.survey.Survey`.
SURVEYS = {"redpajama_v2": "redpajama_v2.survey:RedPajamaSurvey"}
BUILDERS = {
    "corpora": "corpora.builder:Corpora",
    "redpajama_v2": "redpajama_v2.builder:RedPajamaV2",
    "coconut_data": "coconut_data.builder:CoconutData",
}
COMMANDS = {
    "build": "corpora.cli.building:build",
    "plan": "corpora.cli.estimating:plan",
    "mix": "corpora.cli.mixing:mix",
    "show": "corpora.cli.show:show",
    "report": "corpora.cli.reporting:report",
    "dedup": "corpora.cli.deduplicating:dedup",
    "inspect": "corpora.cli.token_files:inspect",
    "verify": "corpora.cli.token_files:verify",
    "convert": "corpora.cli.token_files:convert",
    "publish": "corpora.cli.publish:publish",
    "trace": "corpora.cli.trace:trace",
    "prompts": "corpora.cli.prompts:prompts",
    "evalfile": "corpora.cli.evalfile:evalfile",
    "coconut": "coconut_data.commands:coconut",
    "redpajama": "redpajama_v2.commands:redpajama",
    "doctor": "corpora.cli.doctor:doctor",
}


def resolve(target: str) -> Any:
    """Import `"module:attribute"`, or `"module"`."""
    return pkgutil.resolve_name(target)


def lazy_exports(module: str, **targets: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__`, which imports each of `targets` on first use, and its `__dir__`, which lists them."""

    def get(name: str) -> Any:
        if name not in targets:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve(targets[name])

    return get, lambda: sorted({*vars(sys.modules[module]), *targets})
