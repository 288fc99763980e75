"""docs/options.md leads to every option and flag that interface.txt pins."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PINNED = Path(__file__).with_name("interface.txt").read_text().splitlines()


def names_in_reference():
    """Each word that the page, or one that it links to, sets as code. `--a-b` names `a_b`; `--no-a` names `a` too."""
    index = (DOCS / "options.md").read_text()
    pages = [index, *((DOCS / page).read_text() for page in set(re.findall(r"\]\(([\w-]+\.md)", index)))]
    prose = re.sub(r"```.*?```", "", "\n".join(pages), flags=re.DOTALL)
    words = {word for code in re.findall(r"`([^`]+)`", prose) for word in re.findall(r"[\w-]+", code)}
    flags = {word for word in words if word.startswith("--")}
    return words | {flag.replace("--no-", "--") for flag in flags} | {flag[2:].replace("-", "_") for flag in flags}


def options_of(line):
    if line.startswith("load_dataset("):
        return [option.partition("=")[0] for option in line.partition("): ")[2].split()]
    if re.match(r"corpora[ :]", line):
        return re.findall(r"--[\w-]+", line)
    return re.findall(r"(\w+)=", line)


def test_each_pinned_option_and_flag_is_named():
    named = names_in_reference()
    assert {"seq_len", "splits", "seed", "--dry-run"} <= {option for line in PINNED for option in options_of(line)}
    assert not {(line[:40], option) for line in PINNED for option in options_of(line) if option not in named}
