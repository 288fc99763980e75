import json
import shutil
import time
import warnings

import pytest
import tokenizers
from huggingface_hub import constants
from kit.hub import fake_hub

from corpora.core.errors import CorporaWarning, NetworkError, OptionError
from corpora.tokenization.tokenizer import load_tokenizer

NAME = "team/model"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with fake_hub() as hub:
        monkeypatch.setattr(time, "sleep", hub.pass_time)
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        yield hub


@pytest.fixture(params=["read by us", "read by transformers", "without tokenizer.json"])
def publish(request, hub, trained):
    """Commit a tokenizer whose EOS is named in `special_tokens_map.json` alone, and return the names of its files."""
    backend = trained("prefix space")
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.add_special_tokens(["<|endoftext|>"])
    model = json.loads(backend.to_str())["model"]
    settings = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": request.param != "read by us"}

    def publish(eos_token):
        files = {
            "tokenizer_config.json": json.dumps(settings),
            "special_tokens_map.json": json.dumps({"eos_token": eos_token}),
        }
        if request.param == "without tokenizer.json":
            merges = "\n".join(["#version: 0.2", *map(" ".join, model["merges"])])
            files |= {"vocab.json": json.dumps(model["vocab"]), "merges.txt": merges}
        else:
            files |= {"tokenizer.json": backend.to_str(), "config.json": '{"model_type": "gpt2"}'}
        hub.seed(NAME, {name: content.encode() for name, content in files.items()}, kind="model")
        return list(files)

    return publish


def test_a_cache_hit_costs_one_request_and_an_update_is_used(hub, publish):
    for eos_token in ("</s>", "<s>"):
        publish(eos_token)
        assert load_tokenizer(NAME).eos_token == eos_token
        hub.counts.clear()
        assert load_tokenizer(NAME).eos_token == eos_token
        assert hub.counts == {"api": 1}


def test_all_files_come_from_one_commit(hub, publish):
    publish("</s>")

    def move_the_branch(path):
        if "resolve" in path:
            publish("<s>")

    hub.fault = move_the_branch
    assert load_tokenizer(NAME).eos_token == "</s>"


@pytest.mark.parametrize("fault", [503, "drop"])
def test_an_outage_of_any_file_is_an_error_and_never_another_eos(fault, hub, publish, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "1")
    for file in publish("</s>"):
        shutil.rmtree(constants.HF_HUB_CACHE, ignore_errors=True)
        hub.fault = lambda path, file=file: fault if path.endswith(f"/{file}") else None
        with pytest.raises(NetworkError, match=file):
            load_tokenizer(NAME)
        with monkeypatch.context() as patch, pytest.raises(NetworkError, match="no complete copy"):
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
            load_tokenizer(NAME)
    hub.fault = lambda path: None
    assert load_tokenizer(NAME).eos_token == "</s>"


@pytest.mark.parametrize("keeps_listing", [True, False])
def test_a_cached_copy_loads_without_the_hub(keeps_listing, hub, publish, monkeypatch):
    publish("</s>")
    fingerprint = load_tokenizer(NAME).fingerprint
    if not keeps_listing:  # as when the client's cache alone is copied to another machine
        shutil.rmtree(constants.HF_ASSETS_CACHE)
    hub.fault = lambda path: 503
    hub.requests.clear()
    with pytest.warns(CorporaWarning, match="The cached copy of the tokenizer team/model is used"):
        assert load_tokenizer(NAME).fingerprint == fingerprint
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", CorporaWarning)
        assert load_tokenizer(NAME).fingerprint == fingerprint
    assert len(hub.requests) == 1


def test_a_rate_limit_is_waited_out(hub, publish):
    publish("</s>")
    limited = []

    def limit_once(path):
        if "resolve" in path and not limited:
            limited.append(path)
            hub.use_up_quotas(100)

    hub.fault = limit_once
    assert load_tokenizer(NAME).eos_token == "</s>" and limited


def test_a_repository_that_cannot_be_read_is_named(hub, trained):
    hub.seed(NAME, {"tokenizer.json": trained("qwen2").to_str().encode()}, kind="model", private=True)
    for name in (NAME, "team/absent"):
        with pytest.raises(OptionError, match="no repository on the Hub that you may read"):
            load_tokenizer(name)
    assert load_tokenizer(NAME, token=hub.token).name == NAME
