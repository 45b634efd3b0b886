"""Defines the base classes of shifts."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from trafficmbrl.errors import InputError
from trafficmbrl.transfer.shifts.draft import Draft

Fraction = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0)]


class Shift(BaseModel):
    """A change to a `Draft`. Its fields are its validated settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def apply(self, draft: Draft) -> None:
        """Modify `draft` in place."""
        raise NotImplementedError


class TemporaryShift(Shift):
    """A shift that is active for a time window."""

    from_s: Seconds | None = None  # from the scenario's begin; None is a third of its duration
    for_s: Annotated[float, Field(gt=0)] | None = 600  # None lasts until the scenario's end

    def get_window_s(self, draft: Draft) -> tuple[float, float]:
        """Return the begin and end of the window in SUMO time."""
        begin_s, duration_s = draft.info.begin_s, draft.info.duration_s
        from_s = duration_s // 3 if self.from_s is None else self.from_s
        if from_s >= duration_s:
            raise InputError(f"from_s is {from_s:g}, and {draft.config} lasts {duration_s:g} s.")
        return begin_s + from_s, begin_s + min(from_s + (self.for_s or duration_s), duration_s)
