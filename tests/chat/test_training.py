"""What a model makes of packed conversations."""

import re
import runpy
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from kit.chats import random_conversation
from transformers import LlamaConfig, LlamaForCausalLM

EXAMPLE = Path(__file__).parents[2] / "examples/finetune_chat.py"


@pytest.fixture
def model(chat):
    """SmolLM2's architecture, small. Its weights are large, so that attention to a neighbour would show."""
    torch.manual_seed(0)
    size = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(chat), **size, initializer_range=0.2, use_cache=False)).eval()


@torch.no_grad()
def token_losses(model, labels, **inputs):
    logits = model(**{name: torch.tensor([values]) for name, values in inputs.items()}).logits[0]
    return torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(labels[1:]), reduction="none")


def test_a_packed_conversation_has_the_loss_that_it_has_alone(load, model):
    chats = [random_conversation(seed) for seed in range(12)]
    alone = {
        tuple(row["input_ids"]): token_losses(model, row["labels"], input_ids=row["input_ids"]) for row in load(chats)
    }
    blocks = load(chats, seq_len=512)
    assert len(blocks) < 6
    for block in blocks:
        losses = token_losses(model, **block)
        starts = [place for place, position in enumerate(block["position_ids"]) if not position]
        own = [alone.pop(tuple(block["input_ids"][a:b])) for a, b in pairwise([*starts, 512]) if b - a > 1]
        packed = [losses[a : b - 1] for a, b in pairwise([*starts, 512]) if b - a > 1]
        torch.testing.assert_close(packed, own, atol=1e-3, rtol=1e-3)
        assert losses.sum().item() == pytest.approx(torch.cat(own).sum().item(), rel=1e-4)
        # Without `position_ids`, a conversation sees the one before it, and its loss changes.
        unseparated = token_losses(model, block["labels"], input_ids=block["input_ids"])
        assert torch.allclose(unseparated, losses, atol=0.1) == (len(own) == 1)
    assert not alone


def test_the_example_lowers_the_loss(chat, model, monkeypatch, capsys):
    for each in (chat, model):
        each.save_pretrained("tiny")
    monkeypatch.setattr(sys, "argv", ["finetune_chat.py", "--out", "out", "--model", "tiny"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    before, after = re.search(r"loss (\S+) before training, (\S+) after", capsys.readouterr().out).groups()
    assert float(after) < float(before)
    assert Path("out/model.safetensors").exists()
