"""Take signals over from their programs, or from another client, through legal states only."""

from collections.abc import Sequence

from trafficmbrl.control.traffic_light import TrafficLightHandle
from trafficmbrl.signals.indications import RED
from trafficmbrl.signals.plan import CHANGING, FULL_STAGE_S, get_green_links
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import ALL_RED, TimingRules
from trafficmbrl.signals.timing import EPSILON_S, NEVER, SignalState, start_phase

_PROGRAM_TIMEOUT_S = 180  # for a running program to show one of the phases


class Takeover:
    """The signals that a controller has yet to take over, whose phases it can't yet change."""

    def __init__(
        self,
        handles: Sequence[TrafficLightHandle],
        regions: Sequence[Region],
        rules: TimingRules,
        signals: SignalState,
        step_s: float,
    ) -> None:
        self.pending: dict[int, float] = {}  # by index: when its current wait began
        self._handles, self._regions, self._rules, self._signals = handles, regions, rules, signals
        self._step_s = step_s

    def begin(self, index: int, now_s: float) -> None:
        """Start to take over signal `index`."""
        self._handles[index].clear_last_state()
        self.pending[index] = now_s
        self._signals.clocks["free_at_s"][index] = NEVER

    def advance(self, now_s: float) -> list[int]:
        """Return the indices of the signals that have now been taken over."""
        completed = [index for index in self.pending if self._try_take_control(index, now_s)]
        for index in completed:
            del self.pending[index]
        return completed

    def _try_take_control(self, index: int, now_s: float) -> bool:
        """Take control if the signal shows one of the phases, or has been brought to all-red."""
        rules, signals, handle = self._rules, self._signals, self._handles[index]
        state, clock = handle.get_state(), signals.clocks[index]
        phase_states = [phase.state for phase in self._regions[index].phases]
        # Any green may have begun or ended a moment ago, so allow for the longest interval.
        settle_s = max(FULL_STAGE_S, float(rules.signals["longest_interval_s"][index]))
        waited_s = now_s - self.pending[index] + EPSILON_S
        if state in phase_states:
            start_phase(rules, signals, index, phase_states.index(state), now_s)
            # As in sumo-rl, the first green also lasts for the yellow that would have preceded it.
            yellow_s = min(rules.movements["yellow_s"][index].max(), FULL_STAGE_S)
            clock["free_at_s"] = max(clock["free_at_s"] + yellow_s, now_s + settle_s)
            if now_s > self.pending[index]:  # the program showed it during the last step
                clock["traffic_at_s"] -= self._step_s
        elif not handle.is_set_externally():
            if waited_s > _PROGRAM_TIMEOUT_S and not set(state) & set(CHANGING):
                handle.take_control(state)
                self.pending[index] = now_s
            return False
        elif set(state) == {"r"} and waited_s >= settle_s:
            switch = rules.switches[index, ALL_RED, 0]
            start_phase(rules, signals, index, 0, now_s + switch["intergreen_s"])
            clock["previous"], signals.lights["colour"][index] = ALL_RED, RED
            clock["free_at_s"] = clock["green_at_s"] + switch["min_duration_s"]
        else:
            is_changing = bool(set(state) & set(CHANGING))
            if waited_s >= (rules.movements["yellow_s"][index].max() if is_changing else settle_s):
                handle.set_state(self._get_next_state(index, state, is_changing))
                self.pending[index] = now_s
            return False
        handle.take_control(state)
        return True

    def _get_next_state(self, index: int, state: str, is_changing: bool) -> str:
        """Return the next step to all-red from a state that no program will end."""
        if is_changing:
            return "".join("r" if letter in CHANGING else letter for letter in state)
        movements = self._regions[index].movements
        with_yellow = {
            link for movement in movements if movement.yellow_s for link in movement.links
        }
        ending = get_green_links(state) & with_yellow
        return "".join("y" if link in ending else "r" for link in range(len(state)))
