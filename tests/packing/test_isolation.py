from itertools import pairwise

import pyarrow as pa
import pytest
from kit.inputs import EOS, GPT2, make_texts

from corpora.core.accounting import Ledger
from corpora.core.arrays import strings
from corpora.packing.blocks import Packing
from corpora.tokenization.documents import encode_documents
from corpora.tokenization.tokenizer import load_tokenizer


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_packed_documents_logits_equal_its_logits_alone(attention):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation=attention).eval()
    ledger = Ledger()
    tokens = encode_documents(load_tokenizer(GPT2), strings(make_texts(3, longest=8)), "after", ledger)
    packing = Packing(len(tokens.ids) + 3, "best_fit")
    table = pa.concat_tables(packing.tables([tokens], ledger, pad_id=EOS, eos_before=False))
    block = {name: torch.tensor(rows) for name, rows in table.to_pydict().items()}
    assert len(table) == 1

    with torch.no_grad():
        packed = model(**block, use_cache=False)
        leaking = model(
            block["input_ids"], position_ids=block["position_ids"], attention_mask=torch.ones_like(block["labels"])
        )
        loss = 0
        for start, stop in pairwise(tokens.offsets):
            ids = torch.tensor(tokens.ids[None, start:stop]).long()
            alone = model(ids, labels=ids)
            torch.testing.assert_close(packed.logits[:, start:stop], alone.logits, atol=2e-3, rtol=0)
            loss += alone.loss * (stop - start - 1)
    torch.testing.assert_close(packed.loss, loss / (len(tokens.ids) - 3), atol=1e-3, rtol=0)
    assert (leaking.logits[:, start:stop] - alone.logits).abs().max() > 1, "which is why blocks have no attention_mask"
