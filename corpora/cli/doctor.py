"""`corpora doctor`: whether this installation works, and why not."""

import os
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from corpora import CorporaError, __version__
from corpora.cli.terminal import print_lines
from corpora.registry import DEFAULT_TOKENIZER

PTH_NAME = "llm_corpora.pth"
LIBRARIES = ("datasets", "transformers", "tokenizers", "gigatoken", "pyarrow", "numpy", "numba", "torch", "submitit")

# This runs in a new Python, as a user's script would. Here, importing `corpora` has already armed the hook.
_HOOK_PROBE = """
import sys
is_armed = "_corpora_hook" in sys.modules
import _corpora_hook
if not is_armed:
    _corpora_hook.arm()  # raises what the .pth file would have hidden
import datasets.load
is_wrapped = hasattr(getattr(datasets.load, "dataset_module_factory", None), "knows_corpora")
import corpora.builder
print(is_armed, is_wrapped)
"""


@click.command(short_help="Check the installation, and show where its caches are.")
@click.option("--tokenizer", metavar="NAME", default=DEFAULT_TOKENIZER, show_default=True, help="The one to try.")
def doctor(tokenizer: str) -> int:
    """Say whether load_dataset can find this package, which engine serves a tokenizer, whether the text kernels are
    compiled, and where the caches are. It exits with 1 if the hook or the tokenizer does not work.
    """
    from corpora.core.tables import table_lines

    hook_problem, (engine, has_engine) = _hook_problem(), _engine(tokenizer)
    rows = [
        ("llm-corpora", f"{__version__}, on Python {sys.version.split()[0]} ({sys.executable})"),
        ("libraries", _library_versions()),
        ("hook", f"not active. {hook_problem}" if hook_problem else "active"),
        ("engine", engine),
        ("kernels", _kernels()),
        *_caches(),
    ]
    print_lines(table_lines(rows))
    return int(bool(hook_problem) or not has_engine)


def _hook_problem() -> str | None:
    """Why `load_dataset("corpora", ...)` would not find the builders in a script that does not import them."""
    if os.environ.get("CORPORA_NO_HOOK", "0") not in ("", "0"):
        return "CORPORA_NO_HOOK switches it off. Unset that."
    done = subprocess.run([sys.executable, "-c", _HOOK_PROBE], capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        return (
            f"A new Python fails with {cause}. Check that no file or folder of yours here is called `corpora` or "
            "`datasets`, and install llm-corpora again."
        )
    is_armed, is_wrapped = (word == "True" for word in done.stdout.split()[-2:])
    if not is_wrapped:
        return "This release of `datasets` has no dataset_module_factory to wrap. Install one from 3.6 to 5.x."
    if is_armed:
        return None
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    is_there = any(Path(folder, PTH_NAME).exists() for folder in folders)
    cause = f"Python does not run {PTH_NAME}" if is_there else f"{PTH_NAME} is not in {folders[0]}"
    return f"{cause}. Install with pip and without --target, or write `import corpora` before load_dataset."


def _engine(name: str) -> tuple[str, bool]:
    """What to say of a tokenizer, and whether it loads."""
    from corpora.tokenization.tokenizer import load_tokenizer

    try:
        return f"{load_tokenizer(name).facts()['engine']}, for {name}", True
    except CorporaError as error:
        return f"none. {error}", False


def _kernels() -> str:
    from corpora.signals.kernels.compiling import kernel_folder

    compiled = sorted(path.stem for path in kernel_folder().glob("*.zip"))
    later = "Any other is compiled when it is first needed, which can take half a minute."
    return f"compiled: {', '.join(compiled) or 'none'}. {later}"


def _caches() -> Iterator[tuple[str, str]]:
    import datasets
    from huggingface_hub import constants

    from corpora.io.user_cache import user_cache
    from corpora.signals.kernels.compiling import kernel_folder

    folders = {
        "own cache": (user_cache(), "CORPORA_CACHE"),
        "kernel cache": (kernel_folder(), "NUMBA_CACHE_DIR"),
        "datasets cache": (Path(datasets.config.HF_DATASETS_CACHE), "HF_DATASETS_CACHE"),
        "tokenizer files": (Path(constants.HF_HUB_CACHE), "HF_HUB_CACHE"),
        "Hub listings": (Path(constants.HF_ASSETS_CACHE, "corpora"), "HF_ASSETS_CACHE"),
    }
    for name, (folder, variable) in folders.items():
        nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
        is_writable = nearest.is_dir() and os.access(nearest, os.W_OK)
        yield name, f"{folder} ({'' if is_writable else 'not writable; '}{variable} moves it)"


def _library_versions() -> str:
    from importlib.metadata import PackageNotFoundError, version

    def described(name: str) -> str:
        try:
            return f"{name} {version(name)}"
        except PackageNotFoundError:
            return f"no {name}"

    return ", ".join(map(described, LIBRARIES))
