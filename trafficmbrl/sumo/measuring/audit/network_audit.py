"""Audits the signals of a running SUMO, whoever controls them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trafficmbrl.scenario.network import Signal
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.measuring.audit import kinds
from trafficmbrl.sumo.measuring.audit.geometry import read_geometries
from trafficmbrl.sumo.measuring.audit.signal_audit import SignalAudit
from trafficmbrl.sumo.measuring.audit.waits import WaitCheck

if TYPE_CHECKING:
    from trafficmbrl.sumo.measuring.records import ReplayWindow

_WAIT_CHECK_PERIOD_S = 5
_UNAUDITED_PROGRAM_KINDS = "rail", "off"
# A NEMA program does not list its changes, so what SUMO's own controller does with it is the plan.
# That controller lets one ring cut the other's times, and moves backwards to an only call.
_WAIVED_FOR_NEMA_PLAN = kinds.FORBIDDEN | {
    kinds.ABOVE_MAX_DUR,
    kinds.BELOW_MIN_DUR,
    kinds.PHASE_ORDER,
    kinds.SHORT_ALL_RED,
    kinds.SHORT_PEDESTRIAN_CLEARANCE,
}


class Audit:
    """Counts the violations of `signals`, each of which carries the scenario's own programs.

    `phase_states` lists each signal's phases in the order of their numbers, by signal ID. The
    settings `phase_order` and `barriers` refer to those numbers, and are not audited without it.
    """

    def __init__(
        self,
        sumo: Any,
        signals: Sequence[Signal],
        settings: Settings,
        phase_states: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.violations: dict[str, Counter[str]] = defaultdict(Counter)  # by signal ID and kind
        self._sumo, self._wait_check_at_s = sumo, 0.0
        signals = [s for s in signals if s.program.kind not in _UNAUDITED_PROGRAM_KINDS]
        step_s, geometries = sumo.simulation.getDeltaT(), read_geometries(sumo, signals)
        self._audits = {
            signal.id: SignalAudit(
                signal,
                geometries[signal.id],
                settings.get_signal_rules(signal.id),
                (phase_states or {}).get(signal.id, ()),
                step_s,
            )
            for signal in signals
        }
        # A call is noticed at the next decision, and no state changes in mid-step.
        slack_s = settings.decision_interval_s + 2 * step_s
        self._wait_check = WaitCheck(sumo, list(self._audits.values()), slack_s)

    def record_step(self, elapsed_s: float) -> None:
        """Call this after each step, with the time at which that step began."""
        get_state = self._sumo.trafficlight.getRedYellowGreenState
        for signal_id, audit in self._audits.items():
            if (state := get_state(signal_id)) != audit.state:
                self._count(signal_id, audit.record_state(state, elapsed_s))
        if elapsed_s >= self._wait_check_at_s:
            self._wait_check_at_s += _WAIT_CHECK_PERIOD_S
            for signal_id, kind in self._wait_check.find_violations(elapsed_s):
                self._count(signal_id, [kind])

    def close(self, elapsed_s: float) -> None:
        """Call this once, after the last step."""
        for signal_id, audit in self._audits.items():
            self._count(signal_id, audit.record_end(elapsed_s))

    def get_switches(self, window: ReplayWindow) -> dict[str, list[tuple[float, str]]]:
        """Return each signal's states in `window`, from the one that shows as it begins."""
        switches = {}
        for signal_id, audit in self._audits.items():
            before = [row for row in audit.switches if row[0] <= window.from_s][-1:]
            within = [row for row in audit.switches if 0 < row[0] - window.from_s <= window.seconds]
            switches[signal_id] = before + within
        return switches

    def _count(self, signal_id: str, violation_kinds: Iterable[str]) -> None:
        for kind in sorted(violation_kinds):
            if kind not in _WAIVED_FOR_NEMA_PLAN or not self._is_running_nema_plan(signal_id):
                self.violations[signal_id][kind] += 1

    def _is_running_nema_plan(self, signal_id: str) -> bool:
        program = self._audits[signal_id].signal.program
        return (
            program.kind == "NEMA" and self._sumo.trafficlight.getProgram(signal_id) == program.id
        )
