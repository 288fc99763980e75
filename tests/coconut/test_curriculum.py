import pytest
from kit.coconut import IDS, LATENT, START

from coconut_data import Curriculum, get_cot_latent_dataset
from corpora import CorporaError, OptionError

CONFIG = """\
# a run on one machine
name: trial
coconut: True
cot: False
no_thoughts: False
no_cot: False
c_thought: 2
epochs_per_stage: 3
max_latent_stage: 3
pad_latent_to_max: True
uniform_prob: 0
load_model_path: None
resume: 3
num_epochs: 25
lr: !!float "1e-4"
"""


def test_the_papers_schedules():
    gsm, prosqa = Curriculum.preset("gsm_coconut"), Curriculum.preset("prosqa_coconut")
    assert [gsm.stage(epoch) for epoch in gsm.epochs][:10] == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4]
    assert (prosqa.c_thought, prosqa.max_latent_stage, prosqa.epochs) == (1, 6, range(50))
    assert (prosqa.stage(34), prosqa.stage(35)) == (6, 7)
    assert Curriculum.preset("prontoqa_coconut") == prosqa


@pytest.mark.parametrize(
    ("method", "has_markers", "latents", "steps", "feeds_hidden_states"),
    [
        ("coconut", True, 2, 3, True),
        ("cot", False, 0, 4, False),
        ("no_cot", False, 0, 0, False),
        ("no_thoughts", False, 0, 3, False),
        ("no_curriculum", True, 6, 0, True),
        ("pause", True, 6, 0, False),
        ("pause_as_thought", True, 2, 3, False),
    ],
)
def test_each_method_at_epoch_3(base, method, has_markers, latents, steps, feeds_hidden_states):
    curriculum = Curriculum.preset(f"gsm_{method}")
    four_steps = base.filter(lambda row: len(row["steps_tokenized"]) == 4)
    markers = {"no_special_marker": curriculum.no_special_marker}
    row = get_cot_latent_dataset(curriculum.stage(3), four_steps, curriculum, **IDS, **markers)[0]
    found = START in row["input_ids"], row["input_ids"].count(LATENT), row["labels"].count(198), curriculum.coconut
    assert found == (has_markers, latents, steps, feeds_hidden_states)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_is_read_as_it_is(tmp_path, encoding):
    path = tmp_path / "run.yaml"
    path.write_bytes(CONFIG.replace("\n", "\r\n").encode(encoding))
    assert Curriculum.from_yaml(path) == Curriculum.preset("gsm_coconut")
    assert Curriculum.from_yaml(path, no_thoughts=True) == Curriculum.preset("gsm_no_thoughts")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be opened"),
        ("", "does not set c_thought"),
        ("- 1", "does not set c_thought"),
        ("a: [", "not valid YAML"),
        (CONFIG.replace("c_thought: 2", "c_thought: two"), "c_thought cannot be 'two'"),
        (CONFIG.replace("per_stage: 3", "per_stage: 0"), "epochs_per_stage must be a whole number of at least 1"),
        (CONFIG.replace("prob: 0", "prob: 30"), "uniform_prob must be from 0 to 1"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "run.yaml").write_text(content)
    with pytest.raises(CorporaError, match=f"run.yaml.*{message}"):
        Curriculum.from_yaml(tmp_path / "run.yaml")


def test_mistakes_are_named():
    with pytest.raises(OptionError, match="Did you mean 'gsm_coconut'"):
        Curriculum.preset("gsm-coconut")
    with pytest.raises(OptionError, match="Did you mean 'c_thought'"):
        Curriculum.preset("gsm_coconut", c_thoughts=1)
    with pytest.raises(OptionError, match="epoch must be a whole number of at least 0"):
        Curriculum().stage(-1)
    assert Curriculum(c_thought="2") == Curriculum(c_thought=2)
    for c_thought in ("two", -1, 10**20):
        with pytest.raises(OptionError, match=f"c_thought must be a whole number from 0 .* it is {c_thought!r}"):
            Curriculum(c_thought=c_thought)
