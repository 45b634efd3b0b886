"""The state needed to resume a run, apart from its recordings and its predictor."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from trafficmbrl.errors import InputError
from trafficmbrl.storage import Arrays, load_arrays, save_arrays
from trafficmbrl.sumo.gridlock import Gridlock
from trafficmbrl.sumo.windows import Window

CHECKPOINT = "checkpoint.safetensors"

Purpose = Literal["validation", "verdict"]  # "verdict" is the stored name of the held-out test


@dataclass(frozen=True)
class EpisodeSpec:
    """Describes a scenario's first episode, which every later episode must match."""

    duration_s: float
    vehicles: int  # the vehicle count
    cpu_s: float
    cut_after_s: float | None = None  # the episode's time budget, if not all demand fitted in it
    windows: tuple[Window, ...] = ()  # if empty, the episode ran from the scenario's begin time


@dataclass(frozen=True)
class EvaluationResult:
    """The result of a finished evaluation job."""

    version: int | None  # None for the plan
    purpose: Purpose
    left_to_plan: tuple[str, ...]  # the signals that fall back to their own program
    delays_s: list[float]  # by scenario
    is_complete: bool  # if False, an episode timed out and the delays are lower bounds
    is_oversaturated: bool  # in the episodes that had no gridlock
    gridlocks: list[list[Gridlock]] = field(default_factory=list)  # by scenario


@dataclass
class State:
    """The part of a checkpoint that is stored as JSON. Its field names are the stored keys."""

    manifest: dict[str, Any]
    spent_s: float = 0  # the elapsed part of the time budget
    learning_since_s: float | None = None  # the elapsed time at which learning began
    log_bytes: int = 0  # the size of the log when the checkpoint was written
    rounds: int = 0  # the number of rounds started
    version: int = 0
    decisions: int = 0  # the number of decisions simulated
    refits: int = 0  # the number of recordings added to the model
    validation_seeds: int = 0  # the number of validation seeds
    extents: list[EpisodeSpec] = field(default_factory=list)  # by scenario
    outcomes: list[EvaluationResult] = field(default_factory=list)
    kept_version: int | None = None  # the version of the best candidate, the run's controller
    kept_left_to_plan: tuple[str, ...] = ()  # the best candidate's fallback signals

    def clear_evaluations(self) -> None:
        """Discard the episodes' specs, results and count. The learned weights are preserved."""
        self.extents, self.outcomes, self.refits = [], [], 0


_STATE_ADAPTER = TypeAdapter(State)


@dataclass
class Checkpoint:
    """A run's state, with its named groups of arrays."""

    state: State
    # The groups are the learner's "weights", the optimiser state ("moments"), and the best
    # candidate's policy ("kept") and critic ("kept_critic"). Plan and heuristic have no critic.
    arrays: dict[str, Arrays] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        flat_arrays = {
            f"{group}/{name}": array
            for group, arrays in self.arrays.items()
            for name, array in arrays.items()
        }
        save_arrays(
            path, "checkpoint", flat_arrays, {"state": _STATE_ADAPTER.dump_python(self.state)}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        flat_arrays, metadata = load_arrays(path, "checkpoint")
        try:
            checkpoint = cls(_STATE_ADAPTER.validate_python(metadata.get("state")))
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None
        for key, array in flat_arrays.items():
            group, _, name = key.partition("/")
            checkpoint.arrays.setdefault(group, {})[name] = array
        return checkpoint
