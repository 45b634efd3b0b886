"""The schema of the TOML settings file. docs/settings.md documents each key."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from trafficmbrl.errors import InputError, describe_cause, format_suggestion
from trafficmbrl.storage import parse_local_path

MAX_SETTINGS_BYTES = 4 * 2**20

Model = Literal["physics", "latent"]
SensorKind = Literal["all", "zone", "loops", "connected"]
DeviceName = Literal["auto", "cpu", "cuda"]
Loss = Literal["homomorphism", "deepmdp", "dbc", "mico", "reconstruction"]


def is_gpu_requested(device: str) -> bool:
    """Return whether `device` selects a GPU. "auto" doesn't, until the code is tested on one."""
    if device not in get_args(DeviceName):
        raise InputError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    return device == "cuda"


def to_list(value: Any) -> list[Any]:
    """Return an iterable as a list, and a string or any other single value as a list of one."""
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_reject_bool)]
Integer = Annotated[int, BeforeValidator(_reject_bool)]
_AnyCase = BeforeValidator(lambda text: str(text).lower())


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, entries: Any) -> Any:
        for key in entries if isinstance(entries, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown setting '{key}'.{_suggest_section_or_key(key, cls)}")
        return entries


class Rules(_Section):
    """The timing constraints and the delay weights of one signal."""

    min_green_s: Number = Field(default=5, ge=5, le=600)
    max_green_s: Number | None = Field(default=None, gt=0)
    max_wait_s: Number = Field(default=120, gt=0, le=3600)
    # Each of these four replaces the program's own interval.
    yellow_s: Number | None = Field(default=None, ge=2, le=10)
    all_red_s: Number | None = Field(default=None, ge=0, le=30)
    walk_s: Number | None = Field(default=None, ge=4, le=120)
    pedestrian_clearance_s: Number | None = Field(default=None, ge=3, le=120)
    phase_order: Annotated[Literal["free", "fixed"], _AnyCase] = "free"
    barriers: tuple[tuple[Integer, ...], ...] | None = None
    leave_alone: bool = False
    bus_weight: Number = Field(default=1, ge=0, le=100)
    pedestrian_weight: Number = Field(default=1, ge=0, le=100)


class Learning(_Section):
    """The hyperparameters of PPO, as each actor runs it."""

    copies: Integer = Field(default=512, ge=1, le=65536)
    gpu_copies: Integer = Field(default=32768, ge=1, le=2**20)
    shards: Integer | None = Field(default=None, ge=1, le=1024)
    rollout_steps: Integer = Field(default=64, ge=8, le=1024)
    minibatch: Integer = Field(default=512, ge=1)
    learning_rate: Number = Field(default=7e-3, gt=0)
    discount_per_s: Number = Field(default=0.975, gt=0, lt=1)
    gae_lambda: Number = Field(default=0.9, ge=0, le=1)
    clip: Number = Field(default=0.2, gt=0)
    entropy_bonus: Number = Field(default=0.1, ge=0)
    demand_spread: Number = Field(default=0.12, ge=0, le=2)
    demand_range: Number = Field(default=0.15, ge=0, le=2)
    spill_price: Number = Field(default=3, ge=0, le=100)
    exit_toll_s: Number = Field(default=20, ge=0, le=600)
    start: Annotated[Literal["pretrained", "heuristic"], _AnyCase] = "pretrained"
    predictor: Annotated[Literal["learned", "constant"], _AnyCase] = "learned"


class Latent(_Section):
    """The hyperparameters of the learned (latent) local model."""

    loss: Annotated[Loss, _AnyCase] = "reconstruction"
    size: Integer = Field(default=16, ge=1, le=128)
    ensemble: Integer = Field(default=3, ge=1, le=16)
    horizon_steps: Integer = Field(default=32, ge=8, le=1024)


class Sensors(_Section):
    """The sensors that the controller observes, with their noise, faults and latency."""

    kind: Annotated[SensorKind, _AnyCase] = "all"
    range_m: Number | None = Field(default=None, ge=10, le=200)
    stop_bar_m: Number = Field(default=12, ge=2, le=30)
    connected_share: Number = Field(default=0.3, ge=0.01, le=1)
    count_noise: Number = Field(default=0, ge=0, le=100)
    missed_share: Number = Field(default=0, ge=0, le=1)
    dead_share: Number = Field(default=0, ge=0, le=1)
    stuck_share: Number = Field(default=0, ge=0, le=1)
    fail_after_s: Number = Field(default=0, ge=0, le=1e6)
    fault_seed: Integer | None = Field(default=None, ge=0)
    latency_s: Number = Field(default=0, ge=0, le=60)

    @model_validator(mode="after")
    def _validate_fault_shares(self) -> Self:
        if self.dead_share + self.stuck_share > 1:
            raise ValueError("dead_share and stuck_share add up to more than 1")
        return self


class Actuation(_Section):
    """The delay between the policy's action and its effect on the signal."""

    delay_s: Number = Field(default=0, ge=0, le=120)


class Settings(_Section):
    """All settings. An invalid value raises an InputError that names its key."""

    model: Annotated[Model, _AnyCase] = "physics"
    decision_interval_s: Integer = Field(default=2, ge=1, le=30)
    sees_neighbours: bool = True
    sumo_timeout_s: Number = Field(default=120, gt=0)
    rules: Rules = Rules()
    signals: dict[str, Rules] = {}
    sensors: Sensors = Sensors()
    actuation: Actuation = Actuation()
    learning: Learning = Learning()
    latent: Latent = Latent()

    def __init__(self, /, **entries: Any) -> None:
        try:
            super().__init__(**entries)
        except ValidationError as error:
            raise InputError(_format_first_error(error)) from None

    def get_signal_rules(self, signal: str) -> Rules:
        """Return the global rules, with the keys of `[signals.<signal>]` overriding them."""
        overrides = self.signals.get(signal, Rules())
        return self.rules.model_copy(update=overrides.model_dump(exclude_unset=True))

    def validate_signal_names(self, valid_names: list[str], owner: str) -> None:
        """Raise an InputError if `[signals]` has a name that is not in `valid_names`.

        `owner` names the scenario in the message.
        """
        for name in self.signals.keys() - valid_names:
            hint = format_suggestion(name, valid_names)
            raise InputError(f"the settings name a signal '{name}' that {owner} lacks.{hint}")

    @classmethod
    def from_dict(cls, entries: Any, source: object = "settings") -> Self:
        """Validate `entries` and return the settings. An error message starts with `source`."""
        try:
            return cls.model_validate(entries)
        except ValidationError as error:
            raise InputError(f"{source}: {_format_first_error(error)}") from None

    @classmethod
    def load(cls, source: Self | str | Path | None) -> Self:
        """Load a TOML file. A `Settings` is returned unchanged, and None gives the defaults."""
        if not isinstance(source, str | Path):
            return cls.from_dict(source or {})
        path = parse_local_path(source)
        try:
            if path.stat().st_size > MAX_SETTINGS_BYTES:
                raise ValueError(f"it is over the limit of {MAX_SETTINGS_BYTES >> 20} MiB")
            entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(
                f"{path} can't be read as TOML in UTF-8: {describe_cause(error)}"
            ) from None
        return cls.from_dict(entries, path)

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-compatible dict that loads to the same settings.

        Each signal's entry has only the keys that were set, so the rest still follow `[rules]`.
        """
        overrides = {
            name: rules.model_dump(exclude_unset=True) for name, rules in self.signals.items()
        }
        return {**self.model_dump(), "signals": overrides}


def merge_settings(entries: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `entries` updated with `overrides`, merging nested sections recursively."""
    merged = {**entries, **overrides}
    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(entries.get(name), Mapping):
            merged[name] = merge_settings(entries[name], value)
    return merged


def _format_first_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    key = ".".join(map(str, first_error["loc"]))
    cause = first_error["msg"].removeprefix("Value error, ")
    actual = "" if isinstance(first_error["input"], dict) else f", not {first_error['input']!r}"
    return f"{key}{': ' if key else ''}{cause}{actual}"


def _suggest_section_or_key(key: str, section: type[BaseModel]) -> str:
    """Return a sentence that names the section of `key`, or else the closest key in `section`."""
    section_names: dict[type[BaseModel], str] = {
        Settings: "the top of the file",
        Rules: "[rules]",
        Sensors: "[sensors]",
        Actuation: "[actuation]",
        Learning: "[learning]",
        Latent: "[latent]",
    }
    for candidate, name in section_names.items():
        if key in candidate.model_fields:
            return f" It belongs in {name}."
    return format_suggestion(key, section.model_fields)
