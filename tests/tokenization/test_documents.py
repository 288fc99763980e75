import pytest
from kit import families
from tokenizers import processors

from corpora.core.accounting import Ledger
from corpora.core.arrays import strings
from corpora.core.errors import OptionError
from corpora.tokenization.documents import encode_documents, require_eos
from corpora.tokenization.tokenizer import load_tokenizer


@pytest.mark.parametrize(
    ("template", "options", "eos", "document", "added"),
    [
        ("$A", {}, "after", "{}</s>", 2),
        ("$A", {}, "before", "</s>{}", 2),
        ("$A", {}, "none", "{}", 0),
        ("<s> $A </s>", {}, "after", "<s>{}</s>", 0),
        ("<s> $A </s>", {}, "before", "</s><s>{}</s>", 2),
        ("<s> $A </s>", {}, "none", "<s>{}</s>", 0),
        ("<s> $A </s>", {"add_special_tokens": False}, "after", "{}</s>", 2),
        ("<s> $A </s>", {"eos_token": "<s>"}, "before", "<s>{}</s>", 0),
        ("</s> $A", {}, "before", "</s>{}", 0),
        ("</s> $A", {}, "after", "</s>{}</s>", 2),
    ],
)
def test_eos_is_added_unless_the_template_puts_it_there(template, options, eos, document, added, trained):
    backend = trained("qwen2")
    special = [(text, backend.token_to_id(text)) for text in ("<s>", "</s>")]
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    tokenizer, ledger = load_tokenizer(families.wrap(backend), **options), Ledger()
    texts = ["the river", "</s>an EOS in the text is no separator</s>"]
    ids, (_, middle, _) = encode_documents(tokenizer, strings(texts), eos, ledger)
    assert [tokenizer.decode(ids[:middle]), tokenizer.decode(ids[middle:])] == list(map(document.format, texts))
    assert (ledger.tokens_encoded, ledger.tokens_eos) == (len(ids) - added, added)
    assert ledger.facts == {"engine": "gigatoken"}


def test_a_python_tokenizers_template_counts_too():
    from transformers import ByT5Tokenizer

    assert encode_documents(load_tokenizer(ByT5Tokenizer()), strings(["a"]), "after", Ledger()).ids.tolist() == [100, 1]


def test_a_tokenizer_without_an_eos_needs_none_or_a_name(trained):
    tokenizer = load_tokenizer(trained("qwen2"))
    require_eos(tokenizer, "none")
    with pytest.raises(OptionError, match='eos_token=, or pass eos="none"'):
        require_eos(tokenizer, "after")
    with pytest.raises(OptionError, match="Valid: after, before, none"):
        require_eos(tokenizer, "end")
