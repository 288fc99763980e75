"""What is public stays. To add to it, run this file, which rewrites interface.txt; never remove a line from that."""

import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import click

from corpora.cli.main import cli
from corpora.core.options import option_names
from corpora.hf.builder import Preparing
from corpora.registry import BUILDERS, resolve
from corpora.routing import pipeline_options
from corpora.training.block_loader import BlockLoader
from corpora.training.description import RunDescription, SourcePlan
from corpora.training.tracing import TracedSpan

PINNED = Path(__file__).with_name("interface.txt")
MODULES = ["corpora", "corpora.llmc", "corpora.megatron", "redpajama_v2", "coconut_data"]


def signature(name, function):
    plain = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in plain.parameters.values() if each.name != "self"]
    return name + str(plain.replace(parameters=parameters, return_annotation=plain.empty))


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
                yield path
                continue
            yield signature(path, value)
            for owner in value.__mro__ if inspect.isclass(value) else ():
                is_ours = owner.__module__.partition(".")[0] in MODULES and not hasattr(owner, "BUILDER_CONFIGS")
                members = {**vars(owner), **inspect.get_annotations(owner)}  # an instance's attributes are annotated
                for member in (each for each in members if is_ours and not each.startswith("_")):
                    found = getattr(value, member, None)
                    yield (
                        signature(f"{path}.{member}", found)
                        if inspect.isroutine(found) and callable(found)
                        else f"{path}.{member}"
                    )


def results():
    yield signature("corpora.build_dataloader(...).set_epoch", BlockLoader.set_epoch)
    for method, kind in {
        "trace(...)[i]": TracedSpan,
        "describe(...)": RunDescription,
        "describe(...).sources[i]": SourcePlan,
    }.items():
        yield f"corpora.TokenLoader.{method}: {' '.join(inspect.get_annotations(kind))}"


def dataset_options():
    yield f"load_dataset(...): {' '.join(sorted(option_names(Preparing)))}"
    for path, target in BUILDERS.items():
        builder = resolve(target)
        for name in builder.builder_configs:
            kind = builder._source_class(name)
            defaults = {field.name: field.default for field in dataclasses.fields(kind)}
            options = [
                f"{each}={defaults[each]!r}" if each in defaults else each
                for each in pipeline_options(kind)
                if each != "name"
            ]
            yield f"load_dataset({path!r}, {name!r}): {' '.join(sorted(options))}"


def flags(command=cli, path="corpora"):
    context = click.Context(command, help_option_names=[])
    names = sorted(name for each in command.get_params(context) for name in (*each.opts, *each.secondary_opts))
    yield " ".join([f"{path}:", *names])
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(context, name), f"{path} {name}")


def interface():
    return [*dict.fromkeys(python_names()), *results(), *dataset_options(), *flags()]


def test_the_public_names_signatures_options_and_flags_are_as_pinned():
    assert interface() == PINNED.read_text().splitlines()


def test_completion_and_help_find_every_public_name():
    for module in map(importlib.import_module, MODULES):
        assert set(module.__all__) <= set(dir(module))


def imported_by(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    done = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def command(*arguments):
    return f"sys.argv[1:] = {list(arguments)}; from corpora.cli.main import main; main()"


def test_importing_and_help_load_nothing_heavy():
    heavy = {"numpy", "pyarrow", "datasets", "transformers", "torch", "huggingface_hub"}
    for code in ("import corpora, coconut_data, redpajama_v2", command("--help"), command("redpajama", "--help")):
        assert not imported_by(code) & heavy


def test_a_build_from_local_files_loads_only_what_it_needs(gpt2):
    Path("a.jsonl").write_text('{"text": "One."}')
    heavy = {"datasets", "transformers", "torch", "pandas"}
    assert not imported_by(command("build", "a.jsonl", "--out", "a")) & heavy
    assert (
        not imported_by(
            command("build", "redpajama_v2:demo", "--filter", "gopher", "--dedup", "--out", "b", "--workers", "1")
        )
        & heavy
    )


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()))
