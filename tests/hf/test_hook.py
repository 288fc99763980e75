import os
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
from kit.inputs import write_texts

import redpajama_v2
from corpora.hf.builder import SourceBuilder
from redpajama_v2.demo.mirror import demo_mirror


def python(code, **env):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env={**os.environ, **env})
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.builders
def test_the_stock_calls_find_us_without_an_import():
    code = (
        "import datasets; print(datasets.get_dataset_config_names('redpajama_v2')[0], "
        "type(datasets.load_dataset_builder('redpajama_v2', 'demo')).__name__, "
        "len(datasets.load_dataset('redpajama_v2', 'demo', split='train', trust_remote_code=True)) > 0)"
    )
    assert python(code) == "default RedPajamaV2 True"


def test_the_builders_work_with_the_hook_off():
    code = (
        "import datasets, redpajama_v2; builder = redpajama_v2.RedPajamaV2(config_name='demo'); "
        "builder.download_and_prepare(); print(len(builder.as_dataset('train')) > 0, "
        "hasattr(datasets.load.dataset_module_factory, '__wrapped__'))"
    )
    assert python(code, CORPORA_NO_HOOK="1") == "True False"


def test_start_up_imports_nothing_and_shadows_nothing():
    Path("corpora.py").write_text("mine = True")
    Path("datasets").mkdir()
    Path("datasets/__init__.py").touch()
    Path("datasets/load.py").write_text("theirs = True")
    assert python("import corpora, datasets.load; print(corpora.mine, datasets.load.theirs)") == "True True"


@pytest.mark.builders
def test_a_users_folder_with_one_of_our_names_stays_theirs():
    write_texts(Path("corpora/train.jsonl"), ["mine"])
    assert list(datasets.load_dataset("corpora", split="train")["text"]) == ["mine"]


@pytest.mark.builders
def test_our_configs_and_options_reach_the_builder_past_a_data_folder():
    for name in ("corpora", "redpajama_v2", "coconut_data"):
        write_texts(Path(name, "more/train.jsonl"), ["mine"])

    def is_ours(*args, **options):
        return isinstance(datasets.load_dataset_builder(*args, **options), SourceBuilder)

    assert list(datasets.load_dataset("corpora", "files", data_dir="corpora", split="train")["text"]) == ["mine"]
    assert is_ours("redpajama_v2", name="demo")
    assert is_ours("redpajama_v2", languages="en")
    assert is_ours("redpajama_v2", filters=["gopher"])
    assert is_ours("redpajama_v2", columns=["doc_id"])
    assert is_ours("redpajama_v2", data_dir=demo_mirror())
    assert is_ours("coconut_data", "gsm8k")
    assert not is_ours("redpajama_v2")
    assert not is_ours("redpajama_v2", data_dir="more")
    assert not is_ours("corpora", data_files="more/train.jsonl", encoding="utf-8")
    assert not is_ours("./redpajama_v2", "default")


@pytest.mark.builders
def test_a_saved_dataset_may_have_one_of_our_names():
    demo = datasets.load_dataset("redpajama_v2", "demo", split="train")
    demo.save_to_disk("redpajama_v2")
    assert len(datasets.load_dataset("redpajama_v2", "demo", split="train")) == len(demo)


def test_data_folders_hide_no_package_from_a_new_process_or_from_datasets_cli():
    for name in ("corpora", "redpajama_v2"):
        write_texts(Path(name, "train.jsonl"), ["mine"])
    code = (
        "import sys; from datasets.commands.datasets_cli import main; "
        "sys.argv[1:] = ['test', 'redpajama_v2', '--name', 'demo']; main()"
    )
    assert "Testing builder 'demo'" in python(code)


def test_the_hook_survives_other_finders_that_delegate():
    code = """
import sys

class Delegating:
    def find_spec(self, name, path=None, target=None):
        if name == "datasets.load":
            found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
            return next(filter(None, found), None)

sys.meta_path.insert({place}, Delegating())
import datasets.load
print(hasattr(datasets.load.dataset_module_factory, "knows_corpora"))
"""
    Path("datasets").mkdir()  # a stand-in, which is much quicker to import
    Path("datasets/__init__.py").touch()
    Path("datasets/load.py").write_text("def dataset_module_factory(path): pass")
    assert [python(code.format(place=place)) for place in (0, 1, 2)] == ["True"] * 3


@pytest.mark.parametrize("suffix", ["", "/"])
@pytest.mark.builders
def test_the_path_of_a_package_stands_for_its_name(suffix):
    builder = datasets.load_dataset_builder(str(Path(redpajama_v2.__file__).parent) + suffix, "demo")
    assert isinstance(builder, redpajama_v2.RedPajamaV2)
    assert isinstance(builder, datasets.GeneratorBasedBuilder)
