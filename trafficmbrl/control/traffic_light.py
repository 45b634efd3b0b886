"""Read and set the state of one traffic light in a running SUMO."""

from typing import Any

from trafficmbrl.scenario.network import ONLINE_PROGRAM_ID, ORIGINAL_PROGRAM_PARAMETER, Signal
from trafficmbrl.signals.plan import get_programs

_UNLIMITED_DURATION_S = 1e9


class TrafficLightHandle:
    """A TraCI handle for one traffic light, which shows only the states that are set on it."""

    def __init__(self, sumo: Any, signal: Signal) -> None:
        self.signal = signal
        self._api = sumo.trafficlight
        self._last_state: str | None = None

    def get_state(self) -> str:
        return str(self._api.getRedYellowGreenState(self.signal.id))

    def is_set_externally(self) -> bool:
        return bool(self._api.getProgram(self.signal.id) == ONLINE_PROGRAM_ID)

    def is_overridden(self) -> bool:
        """Return whether SUMO shows another state than the last one passed to `set_state`."""
        return self._last_state is not None and self.get_state() != self._last_state

    def take_control(self, state: str) -> None:
        """Freeze the signal in `state`, and record its program for a later controller.

        SUMO discards a vehicle that can't stop at a red if the active program never gives its link
        a `G`. So the online program also gets the plan's stages, which it never advances to.
        """
        api, signal_id = self._api, self.signal.id
        program_states = {
            stage.state for program in get_programs(self.signal) for stage in program.stages
        }
        yellow = "y" * len(state)  # between the stages, or SUMO would warn that it is missing
        states = [
            stage_state
            for green in (state, *sorted(program_states))
            for stage_state in (green, yellow)
        ]
        stages = [api.Phase(_UNLIMITED_DURATION_S, stage_state) for stage_state in states]
        # A program that `set_state` created would have an uninitialised link count, hiding a `G`.
        api.setProgramLogic(signal_id, api.Logic(ONLINE_PROGRAM_ID, 0, 0, stages))
        self.set_state(state)
        api.setPhaseDuration(signal_id, _UNLIMITED_DURATION_S)
        api.setParameter(signal_id, ORIGINAL_PROGRAM_PARAMETER, self.signal.program.id)

    def clear_last_state(self) -> None:
        """Forget the last state, after something else has set the signal."""
        self._last_state = None

    def set_state(self, state: str) -> None:
        """Set `state`. SUMO's timetables don't switch a signal away from the online program."""
        self._last_state = state
        self._api.setRedYellowGreenState(self.signal.id, state)
