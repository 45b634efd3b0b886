"""Checks the rules that depend on who is waiting: `max_wait_s` and NEMA's `maxDur`."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from trafficmbrl.sumo.measuring.audit import kinds, nema
from trafficmbrl.sumo.measuring.audit.signal_audit import SignalAudit
from trafficmbrl.sumo.measuring.audit.states import keep_links

_STOP_LINE_RANGE_M = 5

type _TimedPhase = tuple[str, float]  # the greens that identify a NEMA phase, and its `maxDur`


class WaitCheck:
    """Counts each vehicle, pedestrian and overlong phase once. `slack_s` extends every limit."""

    def __init__(self, sumo: Any, audits: Sequence[SignalAudit], slack_s: float) -> None:
        self._sumo, self._slack_s = sumo, slack_s
        self._audits = {audit.signal.id: audit for audit in audits}
        self._crossings: dict[str, tuple[SignalAudit, list[int]]] = {}  # by edge
        for audit in audits:
            for link in audit.signal.links:
                if link.crossing:
                    edge = link.crossing.rpartition("_")[0]
                    self._crossings.setdefault(edge, (audit, []))[1].append(link.index)
        self._timed_phases = {a.signal.id: _list_timed_phases(a) for a in audits}
        limits_s = [audit.rules.max_wait_s for audit in audits]
        for alternatives in self._timed_phases.values():
            limits_s += [max_dur_s for phases in alternatives for _, max_dur_s in phases]
        self._shortest_limit_s = min(limits_s, default=0.0) + slack_s
        self._reported: set[tuple[str, object]] = set()

    def find_violations(self, now_s: float) -> Iterator[tuple[str, str]]:
        """Yield the signal ID and the kind of each violation that is new at `now_s`."""
        for signal_id, kind, subject in (*self._check_vehicles(now_s), *self._check_persons(now_s)):
            if (kind, subject) not in self._reported:
                self._reported.add((kind, subject))
                yield signal_id, kind

    def _check_vehicles(self, now_s: float) -> Iterator[tuple[str, str, object]]:
        vehicles = self._sumo.vehicle
        for vehicle_id in vehicles.getIDList():
            if (wait_s := vehicles.getWaitingTime(vehicle_id)) <= self._shortest_limit_s:
                continue
            for signal_id, link, distance_m, _ in vehicles.getNextTLS(vehicle_id)[:1]:
                if distance_m >= _STOP_LINE_RANGE_M or not (audit := self._audits.get(signal_id)):
                    continue
                call_age_s = min(wait_s, audit.get_red_duration_s(link, now_s))
                if call_age_s > audit.rules.max_wait_s + self._slack_s:
                    yield signal_id, kinds.STARVED, vehicle_id
                yield from self._check_max_dur(audit, call_age_s, now_s)

    def _check_persons(self, now_s: float) -> Iterator[tuple[str, str, object]]:
        persons = self._sumo.person
        for person_id in persons.getIDList() if self._crossings else ():
            if (wait_s := persons.getWaitingTime(person_id)) <= self._shortest_limit_s:
                continue
            if crossing := self._crossings.get(persons.getNextEdge(person_id)):
                audit, links = crossing
                call_age_s = min(wait_s, max(audit.get_red_duration_s(k, now_s) for k in links))
                if call_age_s > audit.rules.max_wait_s + self._slack_s:
                    yield audit.signal.id, kinds.PEDESTRIAN_STARVED, person_id
                yield from self._check_max_dur(audit, call_age_s, now_s)

    def _check_max_dur(
        self, audit: SignalAudit, call_age_s: float, now_s: float
    ) -> Iterator[tuple[str, str, object]]:
        """A phase's `maxDur` counts from its start or from the call, whichever is later."""
        for phases in self._timed_phases[audit.signal.id]:
            greens_s = [audit.get_green_duration_s(state, now_s) for state, _ in phases]
            if all(
                min(green_s, call_age_s) > max_dur_s + self._slack_s
                for green_s, (_, max_dur_s) in zip(greens_s, phases, strict=True)
            ):
                started_at_s = round(now_s - min(greens_s), 3)
                yield audit.signal.id, kinds.ABOVE_MAX_DUR, (audit.signal.id, started_at_s)


def _list_timed_phases(audit: SignalAudit) -> list[list[_TimedPhase]]:
    """Return the sets of NEMA phases that violate `maxDur` when all of their members exceed it.

    The last phases before a barrier form one set, as each may be held for the other ring.
    """
    program = audit.signal.program
    if program.kind != "NEMA":
        return []
    phase_sets = []
    for rings in nema.read_barrier_groups(program):
        stages = [stage for ring in rings for stage in ring]
        timed = {}
        for stage in stages:
            # A green that another phase of the group also gives does not tell which one runs.
            others = [other.state for other in stages if other != stage]
            links = frozenset(
                link
                for link in audit.vehicle_links
                if all(other[link] not in ("G", stage.state[link]) for other in others)
            )
            timed[stage] = keep_links(stage.state, links), stage.max_duration_s or inf
        phase_sets += [[timed[stage]] for ring in rings for stage in ring[:-1]]
        phase_sets.append([timed[ring[-1]] for ring in rings])
    return phase_sets
