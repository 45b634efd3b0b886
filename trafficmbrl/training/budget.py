"""The limit on a run: wall-clock minutes, or a number of decisions."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

DEFAULT_MINUTES = 10.0
_EVALUATION_FRACTION = 0.1  # of the time budget, per evaluation job; longer scenarios are windowed
_GRACE_FRACTION = 0.05
_SHUTDOWN_S = 1.0
ROUND_S = 0.4
_ROUND_DECISIONS = 60_000  # per actor


@dataclass(frozen=True)
class Budget:
    """A limit of `seconds` or of `steps`. The other one is infinite.

    With `steps`, nothing depends on the clock, so a run is exactly repeatable.
    """

    started_at: float  # a reading of `clock`
    seconds: float
    steps: float
    clock: Callable[[], float] = time.monotonic

    @classmethod
    def from_limits(cls, minutes: float | None, steps: int | None, started_at: float) -> Budget:
        """Return a budget of `steps` if set, and otherwise of `minutes` or `DEFAULT_MINUTES`."""
        if steps:
            return cls(started_at, math.inf, steps)
        return cls(started_at, 60 * (minutes or DEFAULT_MINUTES), math.inf)

    @property
    def is_synchronous(self) -> bool:
        """Whether the limit is in steps, so that each round waits for every actor."""
        return self.steps < math.inf

    @property
    def job_budget_s(self) -> float:
        """The wall-clock time allowed for one evaluation job on one seed."""
        return self.seconds * _EVALUATION_FRACTION

    def get_elapsed_s(self) -> float:
        return self.clock() - self.started_at

    def get_remaining_s(self) -> float:
        """Return the time left, excluding the time needed to shut down."""
        return self.seconds - _SHUTDOWN_S - self.get_elapsed_s()

    def is_past_deadline(self) -> bool:
        """Return whether the time budget and its grace period are used up."""
        return self.get_elapsed_s() + _SHUTDOWN_S > self.seconds * (1 + _GRACE_FRACTION)

    def compute_progress(
        self, decision_count: int, learning_since_s: float, reserve_s: float
    ) -> float:
        """Return the progress: 0 when learning begins, and 1 when only `reserve_s` is left."""
        if self.is_synchronous:
            return decision_count / self.steps
        learning_s = self.get_elapsed_s() - learning_since_s
        remaining_s = self.get_remaining_s() - reserve_s
        return max(learning_s, 0) / (learning_s + remaining_s) if remaining_s > 0 else 1

    def get_round_limits(self, decision_count: int, actor_count: int) -> tuple[float, float]:
        """Return the maximum decision count and seconds for each actor's next round."""
        if self.is_synchronous:
            return min(_ROUND_DECISIONS, (self.steps - decision_count) / actor_count), math.inf
        return math.inf, ROUND_S
