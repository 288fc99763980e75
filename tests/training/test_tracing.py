import collections
import json

import pytest
from kit.command import corpora as command
from kit.numbered import some_lengths, write_numbered
from kit.token_files import write_pair

import corpora
from corpora import OptionError

FLAGS = ["--seq-len", 16, "--global-batch-size", 12, "--seed", 3]


@pytest.mark.parametrize("shuffle", [True, False])
def test_traces_rebuild_the_batches_and_find_is_their_inverse(tmp_path, make, shuffle):
    stored = {
        tmp_path / "a": write_numbered(tmp_path / "a", [0, *some_lengths(1700, longest=3), 70], num_shards=4),
        tmp_path / "b": write_numbered(tmp_path / "b", some_lengths(30, longest=60), first_id=9000),
    }
    a, b = stored
    options = {"sources": {a: 2, b: 1}, "weight_changes": {999: {a: 5, b: 1}}, "max_epochs": 2, "shuffle": shuffle}
    ranks = [make(**options, rank=rank, world_size=2) for rank in range(2)]
    steps = collections.defaultdict(set)
    for step in range(ranks[0].num_steps):
        for loader in ranks:
            rows = [[] for _ in range(6)]
            for row, source, doc_id, start, end in loader.trace(step):
                rows[row] += stored[source][doc_id][start:end]
                steps[source, doc_id].add(step)
            assert rows == loader[step]["input_ids"].tolist()
    for source, documents in stored.items():
        for doc_id in [*list(documents)[:: len(documents) // 30], list(documents)[-1]]:
            found = [ranks[1].find(doc_id, epoch, source=str(source)) for epoch in range(3)]
            assert (sorted({*found[0], *found[1]}), found[2]) == (sorted(steps[source, doc_id]), [])


def test_find_asks_which_source_is_meant(make, web, code):
    loader = make(sources={web: 1, code: 1})
    with pytest.raises(OptionError, match=f"Choose one with source=.*{web}"):
        loader.find("0000.bin/3")
    with pytest.raises(OptionError, match=f"Valid: .*{code}"):
        loader.find("0000.bin/3", source="books")
    for doc_id in ("0000.bin/999", "0000.bin/03", "0000.bin", "0000.bin/-1", "0000.bin/" + "9" * 30):
        with pytest.raises(OptionError, match="No source has a document"):
            loader.find(doc_id)


def test_find_tells_the_sources_of_one_build_apart(make, texts, tmp_path):
    sources = [{"source": "files", "label": name, "data_files": str(texts[0])} for name in ("one", "two")]
    corpora.build(sources, tmp_path / "build", workers=1)
    loader = make(sources=tmp_path / "build", global_batch_size=1, shuffle=False)
    with pytest.raises(OptionError, match="build:one, .*build:two"):
        loader.find("texts.jsonl/0")
    assert loader.find("texts.jsonl/0", source="one")[0] == 0 < loader.find("texts.jsonl/0", source="two")[0]


def test_spans_decode_to_their_documents(make, built, texts, gpt2):
    loader = make(sources=built(), seq_len=64)
    for span, text in zip(loader.trace(1), loader.decode(1), strict=True):
        ids = [*gpt2(texts[1][span.doc_id]).input_ids, gpt2.eos_token_id]
        assert text == gpt2.decode(ids[span.start : span.end])
        assert 1 in loader.find(span.doc_id)
    with pytest.raises(OptionError, match="records no tokenizer"):
        make().decode(0)


@pytest.mark.parametrize("wrong", [-100, 50257])
def test_ids_that_the_tokenizer_lacks_give_no_false_text(gpt2, wrong):
    loader = corpora.TokenLoader(write_pair("a", [[5, 6], [7, wrong]], "int32"), 4, 1)
    with pytest.raises(OptionError, match="a.bin/1 of a holds ids that .* does not have"):
        loader.decode(0, tokenizer=gpt2)


def test_a_plan_counts_what_the_run_will_read(make, web, code):
    loader = make(sources={web: 1, code: 1}, max_epochs={web: 3, code: 2})
    tokens = collections.Counter()
    for step in range(20):
        for span in loader.trace(step):
            tokens[span.source] += span.end - span.start
    plan = loader.describe(20)
    assert [(each.source, each.num_tokens, each.share) for each in plan.sources] == [
        (name, tokens[name], tokens[name] / 3840) for name in (web, code)
    ]
    assert (plan.sources[1].epochs, plan.sources[1].is_capped, plan.ends_early) == (2, True, False)
    assert str(loader.describe(10**9)).startswith(f"{loader.num_steps} steps")
    assert "max_epochs ends the run there" in str(loader.describe(10**9))


def test_the_command_traces_finds_and_plans(make, built, code):
    loader = make(
        sources={str(built()): 3, code: 1},
        weight_changes={1000: {str(built()): 1, code: 0}},
        max_epochs={str(built()): 900, code: 2},
    )
    flags = [f"{built()}=3", code, *FLAGS, "--weights-at", "1K=1,0", "--max-epochs", f"{code}=2", "--max-epochs", 900]
    spans = json.loads(command("trace", *flags, "--step", 9, "--json").stdout)
    assert spans == [
        {**span._asdict(), "text": text} for span, text in zip(loader.trace(9), loader.decode(9), strict=True)
    ]
    found = command("trace", *flags, "--find", spans[0]["doc_id"], "--epoch", 1).stdout
    assert list(map(int, found.split())) == loader.find(spans[0]["doc_id"], 1)
    assert command("trace", *flags, "--plan", "--steps", "1e6").stdout == f"{loader.describe(10**6)}\n"


def test_the_command_takes_the_settings_from_a_state(make, web, code, tmp_path):
    loader = make(sources={web: 1, code: 2}, global_batch_size=6, rank=1, world_size=2)
    loader.load_state_dict(make().state_dict(step=4), new_phase=True)
    (tmp_path / "state.json").write_text(json.dumps({"stateful_callbacks": {"TokenLoader": loader.state_dict()}}))
    flags = ["--state", tmp_path / "state.json", "--step", 7, "--rank", 1, "--world-size", 2]
    assert command("trace", code, web, *flags).stdout.splitlines() == [
        f"row {row}  {source}  {doc_id}  {start}:{end}" for row, source, doc_id, start, end in loader.trace(7)
    ]
    assert "is missing or has changed" in command("trace", web, *flags, ok=False).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give one of"),
        (["--step", -1], "no step -1"),
        (["--plan", "--weights-at", "5=1,2"], "and 1 weights"),
        (["--step", 0, "--steps", 5], "--steps goes with --plan"),
    ],
)
def test_the_command_explains_a_mistake(web, flags, message):
    assert message in command("trace", web, *FLAGS, *flags, ok=False).stderr
