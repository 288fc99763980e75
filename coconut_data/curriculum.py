"""Which stage each epoch trains: the paper's settings, its ablations, and the original's config files."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

import yaml

from corpora.core.errors import DataError, OptionError, unknown
from corpora.core.options import from_options, option_names, whole_number

_GSM = {"c_thought": 2, "epochs_per_stage": 3, "max_latent_stage": 3, "num_epochs": 25, "resume": 3}
_LOGIC = {"c_thought": 1, "epochs_per_stage": 5, "max_latent_stage": 6, "num_epochs": 50}
_MAX_COUNT = 2**31 - 1  # so that the product of two fits numpy's integers
_REQUIRED_IN_FILES = ("c_thought", "epochs_per_stage", "max_latent_stage")


@dataclass(frozen=True, kw_only=True)
class Curriculum:
    """The settings of a training run that decide its data, under the names of the original's config files.

    Pass it as the `configs` of `get_cot_latent_dataset` and `get_question_latent_dataset`.

    Args:
        c_thought, max_latent_stage, pad_latent_to_max, uniform_prob: How steps become latents.
        epochs_per_stage, first_stage, resume, num_epochs: Which stage each epoch trains.
        coconut, cot, no_cot, no_thoughts: The method. Each field is described below.

    >>> [Curriculum.preset("gsm_coconut").stage(epoch) for epoch in (3, 5, 6, 12)]
    [1, 1, 2, 4]
    """

    c_thought: int = 2
    """Latent tokens for each step that is replaced."""
    epochs_per_stage: int = 3
    """How long a stage lasts."""
    max_latent_stage: int = 3
    """Later stages add no latents, and keep no written step."""
    pad_latent_to_max: bool = True
    """Whether a record with few steps gets as many latents as the others after `max_latent_stage`, and in prompts."""
    uniform_prob: float = 0.0
    """The chance that a row takes a stage of its own, from 0 to its step count."""
    coconut: bool = True
    """Whether the model feeds hidden states to the latents. If not, they are pause tokens. The data is the same."""
    cot: bool = False
    """Always stage 0, without markers."""
    no_cot: bool = False
    """Only the question and the answer."""
    no_thoughts: bool = False
    """Steps are removed stage by stage, and nothing takes their place."""
    first_stage: int = 0
    """The lowest stage that any epoch trains. Set it to `max_latent_stage + 1` to train without a curriculum."""
    resume: int = 0
    """The first epoch."""
    num_epochs: int = 25
    """The epoch before which training ends."""

    def __post_init__(self) -> None:
        for name in ("epochs_per_stage", "num_epochs"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=1))
        for name in ("c_thought", "max_latent_stage", "first_stage", "resume"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=0, most=_MAX_COUNT))
        if not 0 <= self.uniform_prob <= 1:
            raise OptionError(f"uniform_prob must be from 0 to 1, but it is {self.uniform_prob}.")
        if self.no_thoughts:
            object.__setattr__(self, "c_thought", 0)
        if self.no_special_marker:
            object.__setattr__(self, "coconut", False)

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "Curriculum":
        """The paper's settings for a task and a method, such as `prosqa_coconut` or `gsm_no_thoughts`.

        Args:
            name: `gsm`, `prosqa` or `prontoqa`, an underscore, and a method.
            **changes: Fields that take the place of the preset's.

        >>> Curriculum.preset("prosqa_coconut", c_thought=2).max_latent_stage
        6
        """
        if name not in PRESETS:
            raise unknown("preset", name, PRESETS)
        return from_options(cls, {**PRESETS[name], **changes})

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str], **changes: Any) -> "Curriculum":
        """Read a config file of the original. Keys that do not concern the data, such as `lr`, are ignored.

        Args:
            path: The YAML file.
            **changes: Fields that take the place of the file's.

        >>> curriculum = Curriculum.from_yaml("args/gsm_coconut.yaml", resume=0)  # doctest: +SKIP
        """
        try:
            with open(path, "rb") as file:
                found = yaml.safe_load(file)
        except OSError as error:
            raise DataError(f"{path} cannot be opened: {error.strerror}. Check the path and its rights.") from None
        except yaml.YAMLError as error:
            raise DataError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
        settings = {name: found.get(name) for name in option_names(cls)} if isinstance(found, dict) else {}
        settings.update(changes)
        if missing := [name for name in _REQUIRED_IN_FILES if settings.get(name) is None]:
            raise DataError(f"{path} does not set {', '.join(missing)}. Add a line such as `{missing[0]}: 1`.")
        try:
            return from_options(cls, settings)
        except OptionError as error:
            raise OptionError(f"{path}: {error}") from None

    def stage(self, epoch: int) -> int:
        """The stage that an epoch trains. Epochs count from 0, also when training starts at `resume`."""
        epoch = whole_number("epoch", epoch, least=0)
        return 0 if self.cot or self.no_cot else max(self.first_stage, epoch // self.epochs_per_stage)

    @property
    def epochs(self) -> range:
        """The epochs that are trained."""
        return range(self.resume, self.num_epochs)

    @property
    def no_special_marker(self) -> bool:
        """Whether rows go without the start and end markers. Pass it on to the two functions that build a stage."""
        return self.cot or self.no_cot or self.no_thoughts


def resolve_curriculum(spec: Curriculum | str | os.PathLike[str], **changes: Any) -> Curriculum:
    """A curriculum, a preset's name or a config file, with those of `changes` that are not None."""
    changes = {name: value for name, value in changes.items() if value is not None}
    if isinstance(spec, Curriculum):
        return from_options(Curriculum, {**dataclasses.asdict(spec), **changes})
    if not isinstance(spec, str | os.PathLike):
        raise OptionError(f"curriculum must be a Curriculum, a preset's name or a YAML file, but it is {spec!r}.")
    name = os.fspath(spec)
    is_file = name not in PRESETS and (name.endswith((".yaml", ".yml")) or os.path.isfile(name))
    return Curriculum.from_yaml(name, **changes) if is_file else Curriculum.preset(name, **changes)


def _methods(task: dict[str, int]) -> dict[str, dict[str, Any]]:
    one_stage = {**task, "c_thought": 0, "epochs_per_stage": 1, "max_latent_stage": 0, "resume": 0}
    last_stage = {**task, "first_stage": task["max_latent_stage"] + 1, "resume": 0}
    return {
        "coconut": task,
        "cot": {**one_stage, "cot": True},
        "no_cot": {**one_stage, "no_cot": True},
        "no_thoughts": {**task, "no_thoughts": True},
        "no_curriculum": last_stage,
        "pause": {**last_stage, "coconut": False},
        "pause_as_thought": {**task, "coconut": False},
    }


PRESETS = {
    f"{name}_{method}": settings
    for name, task in {"gsm": _GSM, "prontoqa": _LOGIC, "prosqa": _LOGIC}.items()
    for method, settings in _methods(task).items()
}
