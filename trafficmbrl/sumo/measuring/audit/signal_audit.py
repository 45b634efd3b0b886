"""Applies every rule on states and their timing to one signal."""

from collections.abc import Iterator, Sequence
from functools import cache

from trafficmbrl.scenario.network import Signal
from trafficmbrl.settings import Rules
from trafficmbrl.sumo.measuring.audit import kinds
from trafficmbrl.sumo.measuring.audit.durations import (
    MaximumGreenCheck,
    MinimumDurationCheck,
    derive_phase_minimums,
)
from trafficmbrl.sumo.measuring.audit.geometry import Geometry
from trafficmbrl.sumo.measuring.audit.intervals import Interval, IntervalMeter
from trafficmbrl.sumo.measuring.audit.limits import DEFAULT_GREEN_S, Limits, list_programs
from trafficmbrl.sumo.measuring.audit.order import build_order_check
from trafficmbrl.sumo.measuring.audit.states import (
    GREEN,
    STOP_LETTERS,
    compare_states,
    is_below_limit,
    is_substate,
    keep_links,
    select_links,
)


class SignalAudit:
    """One signal's history, with the checks that its programs and `rules` call for."""

    def __init__(
        self,
        signal: Signal,
        geometry: Geometry,
        rules: Rules,
        phase_states: Sequence[str],
        step_s: float,
    ) -> None:
        self.signal, self.rules, self.state = signal, rules, ""
        self.switches: list[tuple[float, str]] = []
        self._step_s, self._limits = step_s, Limits(signal, geometry, rules)
        self.vehicle_links = self._limits.vehicle_links
        self._meter = IntervalMeter(geometry, "")
        self._state_at_s = 0.0
        self._is_permitted = cache(self._check_state)
        self._minimum_checks = self._build_minimum_checks()
        self._order_check = build_order_check(
            signal.program, rules, phase_states, self._limits.links, self.vehicle_links
        )
        self._maximum_check = (
            MaximumGreenCheck(rules.max_green_s, self.vehicle_links) if rules.max_green_s else None
        )

    def record_state(self, new: str, now_s: float) -> set[str]:
        """Record that the signal shows `new` from `now_s`, and return the kinds of violation."""
        old, self.state = self.state or new, new
        violations = set() if self._is_permitted(new) else {kinds.CONFLICTING_GREENS}
        if self.switches:
            violations.update(self._check_intervals(old, new, now_s))
        else:
            self._meter = IntervalMeter(self._meter.geometry, new)
        violations.update(self._check_phases(old, new, now_s))
        self.switches.append((now_s, new))
        return violations

    def record_end(self, now_s: float) -> set[str]:
        """Return the kinds of violation in the state that is shown as the episode ends."""
        is_long = self._maximum_check and self._maximum_check.is_violated("", now_s)
        return {kinds.LONG_GREEN} if is_long else set()

    def get_red_duration_s(self, link: int, now_s: float) -> float:
        """Return the time since `link` was green, or 0 if its traffic may go now."""
        is_stopped = link in select_links(self.state, STOP_LETTERS)
        return now_s - self._meter.ended_at_s.get(link, 0.0) if is_stopped else 0.0

    def get_green_duration_s(self, state: str, now_s: float) -> float:
        """Return the time for which every green of `state` has shown, or 0 if one does not."""
        if not is_substate(state, self.state):
            return 0.0
        starts_s = (self._meter.upgraded_at_s.get(k, 0.0) for k in select_links(state, GREEN))
        return now_s - max(starts_s, default=now_s)

    def _build_minimum_checks(self) -> dict[str, MinimumDurationCheck]:
        """NEMA's rings time their phases independently, so its minimums are the links' alone."""
        programs = list_programs(self.signal)
        if any(program.kind == "NEMA" for program in programs):
            return {}
        durations_s, min_durs_s = derive_phase_minimums(programs, self._limits.links)
        if self.rules.min_green_s > DEFAULT_GREEN_S:
            min_greens_s = dict.fromkeys(durations_s, self.rules.min_green_s)
        else:
            min_greens_s = {state: min(s, DEFAULT_GREEN_S) for state, s in durations_s.items()}
        links, vehicle_links, step_s = self._limits.links, self.vehicle_links, self._step_s
        return {
            kinds.SHORT_GREEN: MinimumDurationCheck(
                min_greens_s, vehicle_links, vehicle_links, step_s
            ),
            kinds.BELOW_MIN_DUR: MinimumDurationCheck(min_durs_s, links, vehicle_links, step_s),
        }

    def _check_state(self, state: str) -> bool:
        """A dark or flashing signal also releases traffic, so it needs a precedent in the plan."""
        planned = self._limits.states
        unusual_links = self._limits.links - select_links(state, GREEN + STOP_LETTERS)
        return any(is_substate(state, other) for other in planned) and all(
            any(link in select_links(other, state[link]) for other in planned)
            for link in unusual_links
        )

    def _check_phases(self, old: str, new: str, now_s: float) -> Iterator[str]:
        """An index that controls no connection is ignored, as a controller may leave it red."""
        old, new = (keep_links(state, self._limits.links) for state in (old, new))
        if old == new and self.switches:
            return
        duration_s, self._state_at_s = now_s - self._state_at_s, now_s
        for kind, check in self._minimum_checks.items():
            if check.is_violated(old, new, duration_s):
                yield kind
        if self._order_check and self._order_check.is_violated(old, new):
            yield kinds.PHASE_ORDER
        if self._maximum_check and self._maximum_check.is_violated(new, now_s):
            yield kinds.LONG_GREEN

    def _check_intervals(self, old: str, new: str, now_s: float) -> Iterator[str]:
        limits = self._limits
        for interval in self._meter.measure_change(new, now_s):
            if interval.links[0] not in limits.links:
                continue
            if interval.kind in kinds.FORBIDDEN:
                if not limits.is_waived(interval):
                    yield interval.kind
            elif interval.duration_s < (minimum_s := limits.get_minimum_s(interval)):
                is_short = is_below_limit(interval.duration_s, minimum_s, self._step_s)
                if is_short and not self._is_exempt(interval, old, new):
                    yield interval.kind
        if started := compare_states(old, new).started & limits.links:
            for link in limits.links & self._meter.ended_at_s.keys():
                gap_s = now_s - self._meter.ended_at_s[link]
                is_clearing = is_below_limit(gap_s, limits.get_clearance_s(link), self._step_s)
                if is_clearing and not started <= limits.concurrent[link]:
                    yield kinds.SHORT_CLEARANCE

    def _is_exempt(self, interval: Interval, old: str, new: str) -> bool:
        """Return whether the change from `old` to `new` needs no such interval."""
        if interval.kind == kinds.SHORT_YELLOW:  # A permissive turn may gain protection at once.
            return interval.letter == "g" and new[interval.links[0]] == "G"
        # A plan may precede only some of a link's greens with red-and-amber.
        is_omitted = interval.kind == kinds.SHORT_RED_AMBER and not interval.duration_s
        return is_omitted and (old, new) in self._limits.transitions
