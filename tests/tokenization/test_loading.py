import copy
import json
import multiprocessing
import pickle
import subprocess
import sys

import pyarrow as pa
import pytest
import tokenizers
from kit import families
from kit.families import PUBLISHED, hard_texts
from kit.inputs import EOS, GPT2

from corpora.core.arrays import strings
from corpora.core.errors import CorporaWarning, DataError, OptionError
from corpora.tokenization import loading
from corpora.tokenization.tokenizer import load_tokenizer

END = "<|endoftext|>"
FLAGS = {"lstrip": False, "rstrip": False, "single_word": False, "normalized": False, "special": True}


def write_folder(folder, backend, **files):
    folder.mkdir(exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.fixture
def small(trained):
    """Shaped like GPT-2."""
    backend = trained("prefix space")
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.add_special_tokens([END])
    return backend


@pytest.fixture
def auto_calls(monkeypatch):
    calls, original = [], loading._auto_tokenizer
    monkeypatch.setattr(loading, "_auto_tokenizer", lambda *args: calls.append(args) or original(*args))
    return calls


@pytest.mark.parametrize("family", ["GPT-2", "RoBERTa", "Pythia", "T5"])
def test_name_folder_and_object_agree(family, published, tmp_path, auto_calls):
    published(family).save_pretrained(tmp_path / "saved")
    by_name, by_folder, by_object = map(load_tokenizer, (PUBLISHED[family], tmp_path / "saved", published(family)))
    assert by_name.fingerprint == by_folder.fingerprint == by_object.fingerprint
    assert (by_name.name, by_folder.name) == (PUBLISHED[family], "saved")
    assert len(auto_calls) == (2 if family == "T5" else 0)


def test_gpt2_is_pinned():
    record = load_tokenizer(GPT2).record()
    assert (record.fingerprint, record.vocabulary) == (
        "ee185c17547092b0e363e7fba7e20cd6",
        "1c3da43b51ef71310057621845bcdf57",
    )
    assert (record.vocab_size, record.eos_id, record.pad_id) == (50257, EOS, None)


def test_gpt2_starts_without_heavy_imports():
    load_tokenizer(GPT2)
    program = f"""
import sys
from corpora.core.arrays import strings
from corpora.tokenization.tokenizer import load_tokenizer
print(load_tokenizer({GPT2!r}).encode(strings(["Hello world"])).ids)
print([name for name in ("transformers", "pandas", "torch", "datasets", "awkward", "httpx") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[15496   995]\n[]\n"


@pytest.mark.parametrize(
    ("settings", "others", "is_direct"),
    [
        ({}, {}, True),
        ({"pad_token": "</s>", "model_max_length": 4}, {}, True),
        ({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}, {}, True),
        ({"tokenizer_class": None}, {"config": {"model_type": "gpt2"}}, True),
        ({}, {"special_tokens_map": {"eos_token": "</s>"}}, True),
        ({"add_prefix_space": True}, {}, False),
        ({"add_bos_token": True}, {}, False),
        ({"split_special_tokens": True}, {}, False),
        ({"pad_token": "<mask>"}, {}, False),
        ({"additional_special_tokens": ["river"]}, {}, False),
        ({"image_token": "<mask>"}, {}, False),
        ({"added_tokens_decoder": {"900": {"content": "river", **FLAGS}}}, {}, False),
        ({"eos_token": "<s>"}, {"special_tokens_map": {"eos_token": "</s>"}}, False),
        ({}, {"added_tokens": {"river": 900}}, False),
        ({"tokenizer_class": "Qwen2Tokenizer"}, {}, False),
        ({"tokenizer_class": "GPTNeoXTokenizerFast"}, {}, False),
        ({"tokenizer_class": "RobertaTokenizer"}, {}, False),
        ({}, {"config": {"model_type": "qwen2"}}, False),
    ],
)
def test_a_folder_means_what_it_means_to_transformers(settings, others, is_direct, small, tmp_path, rows, auto_calls):
    from transformers import AutoTokenizer

    write_folder(tmp_path, small, tokenizer_config={"tokenizer_class": "GPT2Tokenizer", **settings}, **others)
    tokenizer, original, texts = load_tokenizer(tmp_path), AutoTokenizer.from_pretrained(tmp_path), hard_texts(60)
    assert rows(tokenizer, texts) == original(texts).input_ids
    assert tokenizer.fingerprint == load_tokenizer(original).fingerprint
    assert (not auto_calls) == is_direct


@pytest.mark.parametrize(
    ("shape", "kind", "model_type", "is_direct"),
    [
        ("qwen2", "Qwen2Tokenizer", "qwen2", True),
        ("llama3", "PreTrainedTokenizerFast", "llama", True),
        ("llama2", "LlamaTokenizer", "llama", False),
        ("digits", "GPT2Tokenizer", "llama", False),
    ],
)
def test_folders_of_other_families(shape, kind, model_type, is_direct, trained, tmp_path, rows, auto_calls):
    from transformers import AutoTokenizer

    backend, settings = trained(shape), {"tokenizer_class": kind, "eos_token": "</s>"}
    backend.add_special_tokens([END])
    write_folder(tmp_path, backend, tokenizer_config=settings, config={"model_type": model_type})
    tokenizer, original, texts = load_tokenizer(tmp_path), AutoTokenizer.from_pretrained(tmp_path), hard_texts(60)
    assert rows(tokenizer, texts) == original(texts).input_ids
    assert tokenizer.fingerprint == load_tokenizer(original).fingerprint
    assert (tokenizer.facts(), not auto_calls) == ({"engine": "gigatoken"}, is_direct)


def test_a_file_takes_its_eos_from_its_neighbours(small, tmp_path):
    path = write_folder(tmp_path, small) / "tokenizer.json"
    assert load_tokenizer(path).eos_id is load_tokenizer(tmp_path).eos_id is None
    assert load_tokenizer(path, eos_token=END).eos_id == small.token_to_id(END)
    write_folder(tmp_path, small, config={"eos_token_id": 5})
    assert load_tokenizer(path).eos_id == 5
    write_folder(tmp_path, small, special_tokens_map={"eos_token": {"content": "</s>"}})
    assert load_tokenizer(path).eos_id == small.token_to_id("</s>")


def test_a_byte_order_mark_is_no_obstacle(small, tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(small.to_str(pretty=True), "utf-8-sig", newline="\r\n")
    assert load_tokenizer(path).fingerprint == load_tokenizer(small).fingerprint


def test_truncation_and_padding_are_cleared_and_the_object_is_left_alone(small, rows):
    original, texts = families.wrap(small, pad_token=END), ["a", "the river " * 20]
    before, ids = load_tokenizer(original), original(texts).input_ids
    original(texts, truncation=True, padding="max_length", max_length=5)
    state = original.backend_tokenizer.to_str()
    after = load_tokenizer(original)
    assert (after.fingerprint, rows(after, texts)) == (before.fingerprint, ids)
    assert original.backend_tokenizer.to_str() == state
    original.add_tokens(["river"])
    assert rows(after, texts) == ids


def test_whatever_changes_the_ids_changes_the_fingerprint(small):
    original = families.wrap(small)
    options = [{}, {"add_special_tokens": False}, {"split_special_tokens": True}, {"eos_token": END}]
    same_vocabulary = [load_tokenizer(original, **more) for more in options]
    same_vocabulary.append(load_tokenizer(families.wrap(small, pad_token=END)))
    content = json.loads(small.to_str())
    content["model"]["merges"].pop()
    same_vocabulary.append(load_tokenizer(families.wrap(tokenizers.Tokenizer.from_str(json.dumps(content)))))
    small.normalizer = tokenizers.normalizers.NFC()
    same_vocabulary.append(load_tokenizer(families.wrap(small)))
    original.add_tokens(["<new>"])
    grown = load_tokenizer(original)
    assert len({tokenizer.fingerprint for tokenizer in [*same_vocabulary, grown]}) == 8
    assert (
        {tokenizer.vocabulary for tokenizer in same_vocabulary} == {same_vocabulary[0].vocabulary} != {grown.vocabulary}
    )


def test_dropout_is_switched_off(small, rows):
    texts = hard_texts(30)
    ids = [small.encode(text).ids for text in texts]
    small.model.dropout = 0.5
    with pytest.warns(CorporaWarning, match="BPE dropout"):
        assert rows(load_tokenizer(small), texts) == ids


def test_a_subclass_with_its_own_call_is_called(small, rows):
    from transformers import PreTrainedTokenizerFast

    class Shouting(PreTrainedTokenizerFast):
        def __call__(self, texts, **options):
            return super().__call__([text.upper() for text in texts], **options)

    original = Shouting(tokenizer_object=small)
    assert rows(load_tokenizer(original), ["the river"]) == [small.encode("THE RIVER").ids]


def test_a_python_tokenizer_has_one_fingerprint_and_is_copied(tmp_path, rows):
    from transformers import ByT5Tokenizer

    original = ByT5Tokenizer()
    original.save_pretrained(tmp_path)
    tokenizer = load_tokenizer(original)
    original(["abc"], truncation=True, max_length=2)
    assert tokenizer.fingerprint == load_tokenizer(original).fingerprint == load_tokenizer(tmp_path).fingerprint
    original.add_tokens(["ab"])
    assert load_tokenizer(original).fingerprint != tokenizer.fingerprint
    assert rows(pickle.loads(pickle.dumps(tokenizer)), ["ab"]) == [[100, 101, 1]]
    assert (tokenizer.decode([100, 101, 1]), tokenizer.token_id("</s>")) == ("ab</s>", 1)


def test_copies_share_one_engine_and_pickle_alike(small):
    tokenizer = load_tokenizer(small)
    unused = pickle.dumps(tokenizer)
    others = [pickle.loads(unused), copy.deepcopy(tokenizer), tokenizer.without_special_tokens()]
    assert all(other._encoder().engine is tokenizer._encoder().engine for other in others)
    assert pickle.dumps(tokenizer) == unused


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_fast", [True, False])
def test_a_used_tokenizer_works_after_a_fork(is_fast, small, monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    small.normalizer = None if is_fast else tokenizers.normalizers.Lowercase()
    tokenizer, texts = load_tokenizer(small), strings(hard_texts(200))
    ids = tokenizer.encode(texts).ids.tolist()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(tokenizer.encode, [texts]).get(60).ids.tolist() == ids


def test_any_string_column(small):
    tokenizer, texts = load_tokenizer(small), ["a", "", "東京 b", "c"]
    ids, offsets = tokenizer.encode(strings(texts[1:]))
    columns = [pa.array(texts)[1:], pa.array(texts, pa.large_string())[1:], pa.chunked_array([texts[1:2], texts[2:]])]
    for column in columns:
        assert [part.tolist() for part in tokenizer.encode(column)] == [ids.tolist(), offsets.tolist()]
    assert (ids.dtype, tokenizer.decode(ids)) == ("int32", "".join(texts[1:]))
    assert tokenizer.encode(strings([])).offsets.tolist() == [0]
    with pytest.raises(DataError, match="null"):
        tokenizer.encode(pa.array(["a", None]))


@pytest.mark.parametrize("content", [b"", b"{}", b'{"version": "1.0", "mod', b"\xff\xfe{"])
def test_a_damaged_file_is_named(content, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(content)
    for spec in (tmp_path, tmp_path / "tokenizer.json"):
        with pytest.raises(OptionError, match="tokenizer.json is not a tokenizer.json.*It starts with"):
            load_tokenizer(spec)


def test_other_mistakes_are_named(small, tmp_path):
    for spec, message in [(tmp_path / "absent", "does not exist"), ("./a/b", "no file or folder"), (7, "type is int")]:
        with pytest.raises(OptionError, match=message):
            load_tokenizer(spec)
    with pytest.raises(OptionError, match="'<eos>' is not in the vocabulary"):
        load_tokenizer(small, eos_token="<eos>")
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(OptionError, match="holds no vocabulary|cannot load"):
        load_tokenizer(tmp_path)
    (write_folder(tmp_path, small) / "tokenizer_config.json").write_text("{")
    with pytest.raises(OptionError, match="tokenizer_config.json cannot be read"):
        load_tokenizer(tmp_path)
    with pytest.raises(DataError, match="The tokenizer failed"):
        load_tokenizer(tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}))).encode(strings(["b"]))
