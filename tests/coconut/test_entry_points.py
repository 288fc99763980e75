import itertools
import pickle
import random
from collections import Counter
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
from kit.coconut import IDS, LATENT, make_records, numbered, plain_pieces, plain_row, write_json
from kit.hub import fake_hub
from torch.utils.data import DataLoader

from coconut_data import (
    Curriculum,
    LatentCollator,
    find_mismatches,
    get_cot_latent_dataset,
    get_dataset,
    get_question_latent_dataset,
)
from corpora import DataError, OptionError

GSM = Curriculum()
MIXED = Curriculum(c_thought=1, max_latent_stage=9, uniform_prob=0.5)


def test_pieces_are_the_tokenizers(base, records, records_path, gpt2, small):
    assert base.to_list() == [plain_pieces(gpt2, record) for record in numbered(records)]
    with_bos = get_dataset(records_path, small, 7)
    assert with_bos.to_list() == [plain_pieces(small, record) for record in numbered(records[:7])]
    assert len(gpt2) == 50257


def test_every_stage_follows_the_rules(base):
    pieces = base.to_list()
    for stage, c_thought, last, *switches in itertools.product((0, 1, 3, 4), (0, 2), (0, 3), *[(False, True)] * 3):
        configs = SimpleNamespace(
            c_thought=c_thought, max_latent_stage=last, pad_latent_to_max=switches[0], no_cot=switches[1]
        )
        for build, prompt in ((get_cot_latent_dataset, False), (get_question_latent_dataset, True)):
            rows = build(stage, base, configs, **IDS, no_special_marker=switches[2]).to_list()
            assert rows == [plain_row(row, stage, configs, markers=not switches[2], prompt=prompt) for row in pieces]


def test_no_step_leaks_from_a_very_long_record(tmp_path, small):
    base = get_dataset(
        write_json(tmp_path / "a.json", [{"question": "q", "steps": ["s"] * 10_050, "answer": 1}]), small
    )
    for stage, configs in ((0, Curriculum(no_cot=True)), (10**30, GSM)):
        labels = get_cot_latent_dataset(stage, base, configs, **IDS)[0]["labels"]
        assert [label for label in labels if label != -100] == base[0]["answer_tokenized"]


@pytest.mark.parametrize(
    "change",
    [
        lambda base: base.shuffle(seed=1),
        lambda base: base.select(range(9, 30)),
        lambda base: base.select([5, 5, 2]),
        lambda base: base.select([]),
        lambda base: base.shuffle(seed=2).filter(lambda row: len(row["steps_tokenized"]) > 2),
        lambda base: base.filter(lambda row: not row["steps_tokenized"]),
        lambda base: datasets.concatenate_datasets([base.select(range(40, 50)), base.shuffle(seed=3)]),
        lambda base: datasets.Dataset.from_list([{**row, "note": "x"} for row in base]),
        lambda base: datasets.Dataset.from_list([row for row in base if not row["steps_tokenized"]]),
        lambda base: base.with_format("torch"),
    ],
)
def test_the_base_may_have_been_changed(base, change):
    changed = change(base)
    expected = [plain_row(row, 2, GSM) for row in changed.with_format(None)]
    assert get_cot_latent_dataset(2, changed, GSM, **IDS).to_list() == expected
    shuffled = get_cot_latent_dataset(2, changed, GSM, **IDS, shuffle=True, seed=0).to_list()
    assert sorted(shuffled, key=str) == sorted(get_cot_latent_dataset(2, changed, GSM, **IDS).to_list(), key=str)


def test_the_order_and_the_mixing_are_pinned(base):
    rows = get_cot_latent_dataset(9, base.select(range(12)), MIXED, **IDS, shuffle=True, seed=7)
    assert list(rows["idx"]) == [6, 11, 10, 9, 8, 1, 5, 0, 2, 4, 3, 7]
    assert [ids.count(LATENT) for ids in rows["input_ids"]] == [9, 9, 0, 0, 0, 9, 0, 9, 2, 9, 0, 9]


def test_mixing_is_uniform_and_follows_the_row_not_its_place(tmp_path, small):
    path = write_json(tmp_path / "a.json", [{"question": "q", "steps": ["a", "b", "c"], "answer": "d"}] * 9000)
    base = get_dataset(path, small)
    rows = get_cot_latent_dataset(9, base, MIXED, **IDS, seed=1).to_list()
    stages = [row["input_ids"].count(LATENT) for row in rows]
    counts = Counter(stages)
    assert abs(counts.pop(9) - 4500) < 200
    assert sorted(counts) == [0, 1, 2, 3] and all(abs(count - 1125) < 130 for count in counts.values())
    assert rows == [plain_row(pieces, stage, MIXED) for pieces, stage in zip(base.to_list(), stages, strict=True)]
    shuffled = get_cot_latent_dataset(9, base.shuffle(seed=0), MIXED, **IDS, shuffle=True, seed=1).to_list()
    assert sorted(shuffled, key=lambda row: row["idx"]) == rows != shuffled


def test_without_a_seed_each_epoch_draws_one_from_random(base):
    def epochs(seed):
        random.seed(seed)
        return [get_cot_latent_dataset(1, base, MIXED, **IDS, shuffle=True).to_list() for _ in range(2)]

    first, second = epochs(0)
    assert first != second and epochs(0) == [first, second] != epochs(1)
    state = random.getstate()
    get_cot_latent_dataset(1, base, MIXED, **IDS, shuffle=True, seed=0)
    get_cot_latent_dataset(1, base, GSM, **IDS)
    assert random.getstate() == state


def test_fingerprints_follow_the_content(base, records, tmp_path, small):
    def fingerprint(stage=1, base=base, configs=GSM, **options):
        return get_cot_latent_dataset(stage, base, configs, **{**IDS, **options})._fingerprint

    different = [
        fingerprint(),
        fingerprint(2),
        fingerprint(base=base.shuffle(seed=0)),
        fingerprint(configs=Curriculum(c_thought=1)),
        fingerprint(latent_id=7),
        fingerprint(no_special_marker=True),
        fingerprint(shuffle=True, seed=0),
        fingerprint(shuffle=True, seed=1),
        fingerprint(configs=MIXED, seed=0),
        fingerprint(configs=MIXED, seed=1),
        get_question_latent_dataset(1, base, GSM, **IDS)._fingerprint,
    ]
    assert len(set(different)) == len(different) and fingerprint() == different[0]
    contents = (records, records, make_records(60, seed=1))
    bases = [get_dataset(write_json(tmp_path / "a.json", content), small)._fingerprint for content in contents]
    assert bases[0] == bases[1] != bases[2] != base._fingerprint


def test_the_results_are_ordinary_datasets(base, latent_gpt2, tmp_path):
    rows = get_cot_latent_dataset(1, base, GSM, **IDS, shuffle=True, seed=0)
    expected = rows.to_list()
    sizes = rows.select([3, 1]).map(lambda row: {"size": len(row["labels"])}, num_proc=2)["size"]
    assert list(sizes) == [len(expected[n]["labels"]) for n in (3, 1)]
    assert pickle.loads(pickle.dumps(rows)).to_list() == expected
    rows.save_to_disk(tmp_path / "saved")
    assert datasets.load_from_disk(tmp_path / "saved").to_list() == expected
    collator = LatentCollator(latent_gpt2, LATENT)
    batches = list(DataLoader(rows, batch_size=25, num_workers=2, collate_fn=collator))
    assert [batch["labels"].tolist() for batch in batches] == [
        collator(expected[start : start + 25])["labels"].tolist() for start in (0, 25, 50)
    ]
    with fake_hub() as hub:
        for name, dataset in (("user/stage", rows), ("user/pieces", base)):
            dataset.push_to_hub(name, token=hub.token)
            assert datasets.load_dataset(name, split="train").to_list() == dataset.to_list()


def test_configs_may_be_a_mapping_of_numpy_values(base):
    configs = {"c_thought": np.int64(2), "max_latent_stage": 3, "pad_latent_to_max": 1, "uniform_prob": 0}
    rows = get_cot_latent_dataset(np.int32(4), base, configs, **IDS)
    assert rows.to_list() == get_cot_latent_dataset(4, base, GSM, **IDS).to_list()


@pytest.mark.parametrize("build", [get_cot_latent_dataset, get_question_latent_dataset])
def test_mistakes_are_named(base, build):
    for stage in (-1, 1.5):
        with pytest.raises(OptionError, match=f"scheduled_stage must be a whole number of at least 0.* it is {stage}"):
            build(stage, base, GSM, **IDS)
    with pytest.raises(OptionError, match="configs has no max_latent_stage"):
        build(1, base, SimpleNamespace(c_thought=1), **IDS)
    with pytest.raises(OptionError, match="latent_id must be a whole number, but it is None"):
        build(1, base, GSM, 1, None, 2)
    with pytest.raises(OptionError, match="it is a DatasetDict"):
        build(1, datasets.DatasetDict(train=base), GSM, **IDS)
    with pytest.raises(DataError, match="lacks the columns .'idx'."):
        build(1, base.remove_columns("idx"), GSM, **IDS)
    with pytest.raises(DataError, match="holds None"):
        build(1, datasets.Dataset.from_list([base[0], {**base[1], "steps_tokenized": None}]), GSM, **IDS)


def test_mismatches_are_listed_by_row(tmp_path, small):
    plain = {"question": "q", "steps": ["a"], "answer": "b"}
    records = [{**plain, "steps": []}, {**plain, "steps": [""]}, plain, {**plain, "steps": ["a", "\nb"]}]
    path = write_json(tmp_path / "a.json", records)
    assert find_mismatches(path, small) == [1, 3]
    assert get_dataset(path, small).to_list() == [plain_pieces(small, record) for record in numbered(records)]
