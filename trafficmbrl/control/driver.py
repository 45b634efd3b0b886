"""Apply the timing rules' colours to the signals of a running SUMO."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import compiled
from trafficmbrl.control.blocked_departures import BlockedDepartures
from trafficmbrl.control.takeover import Takeover
from trafficmbrl.control.tracking import Tracker, build_reported_detections
from trafficmbrl.control.traffic_light import TrafficLightHandle
from trafficmbrl.scenario.network import Network
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.indications import LETTERS
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import (
    TimingRules,
    build_timing_rules,
    compute_decision_interval_s,
    compute_tick_s,
)
from trafficmbrl.signals.sensing import Detections, Sensor, observe_detections
from trafficmbrl.signals.timing import (
    EPSILON_S,
    NEVER,
    SignalState,
    create_signal_state,
    take_action,
    update_colours,
)

_LETTERS, _RED_AMBER = LETTERS + "u", len(LETTERS)


class SignalDriver:
    """Reads the sensors and sets the signals. Only legal states reach SUMO, for any actions.

    Before each SUMO step: if `is_due()`, call `observe()` and `act()`; then call `apply_states()`.
    """

    def __init__(
        self, sumo: Any, network: Network, regions: Sequence[Region], settings: Settings
    ) -> None:
        tick_s = compute_tick_s(sumo.simulation.getDeltaT())
        self.regions = regions
        self.rules = build_timing_rules(regions, settings, tick_s)
        self.signals = create_signal_state(self.rules, np.arange(len(regions)))
        self.features = build_static_features(regions)
        self.interval_s = compute_decision_interval_s(settings, tick_s)
        self._sumo = sumo
        self._sensor = Sensor(sumo, regions, settings)
        self._departures = BlockedDepartures(sumo, self._sensor)
        self._tracker = None
        if self.signals.equipment:
            self._tracker = Tracker(sumo, regions, settings, self.rules, self.signals)
        signals_by_id = {signal.id: signal for signal in network.signals}
        self._handles = [
            TrafficLightHandle(sumo, signals_by_id[region.signal]) for region in regions
        ]
        self._due_at_s = sumo.simulation.getTime()
        self._applied_codes = np.full(self.signals.lights.shape, -1, np.int8)
        self._signal_ids = sumo.trafficlight.getIDList()
        self._step_s, self._last_step_at_s = sumo.simulation.getDeltaT(), self._due_at_s
        self._takeover = Takeover(self._handles, regions, self.rules, self.signals, self._step_s)
        for index in range(len(regions)):
            self._takeover.begin(index, self._due_at_s)

    def is_stale(self) -> bool:
        """Return whether SUMO has loaded a state or a scenario since the last `apply_states`.

        A signal that another client has set is taken over again, and leaves the driver valid.
        """
        now_s = self._sumo.simulation.getTime()
        is_next_step = abs(now_s - self._last_step_at_s - self._step_s) < EPSILON_S / 2
        if not is_next_step and (
            now_s < self._last_step_at_s or self._sumo.trafficlight.getIDList() != self._signal_ids
        ):
            return True
        overridden = [index for index, handle in enumerate(self._handles) if handle.is_overridden()]
        for index in overridden:
            self._takeover.begin(index, now_s)
        return bool(overridden) and not is_next_step

    def is_due(self) -> bool:
        """Return whether a decision is due."""
        return bool(self._sumo.simulation.getTime() >= self._due_at_s - EPSILON_S)

    def observe(self) -> Detections:
        """Update `features` and the masks. Return the true detections, whatever the sensors."""
        now_s = self._advance_clocks()
        self._due_at_s = now_s + self.interval_s
        detections = self._sensor.read_detections()
        self._renew_calls(detections, now_s)
        self._detections = self._departures.add_to(detections, self.signals.lights["colour"], now_s)
        if self._tracker:
            self._tracker.observe(self._detections, self.features)
        else:
            observe_detections(self.rules, self.signals, *self._detections[1:], self.features)
        return detections

    def get_sensed_detections(self, detections: Detections) -> Detections:
        """Return the part of the last `detections` that the sensors report to a controller."""
        return (
            build_reported_detections(detections, self.features)
            if self._tracker
            else self._detections
        )

    def act(self, actions: np.ndarray) -> None:
        """Start the change to each signal's phase in `actions` [N]."""
        phases = np.asarray(actions, np.int64)
        if phases.shape != (len(self.regions),):
            raise ValueError(
                f"actions must have shape ({len(self.regions)},), one phase per signal, "
                f"not {phases.shape}"
            )
        take_actions(self.rules, self.signals, phases)

    def apply_states(self) -> None:
        """Send SUMO each state that has changed, except those of signals still being taken over."""
        now_s = self._advance_clocks()
        self._last_step_at_s, codes = now_s, encode_lights(self.signals.lights)
        for index in np.flatnonzero((codes != self._applied_codes).any(axis=1)).tolist():
            if index not in self._takeover.pending:
                self._handles[index].set_state(format_state(self.regions[index], codes[index]))
                self._applied_codes[index] = codes[index]

    def _renew_calls(self, detections: Detections, now_s: float) -> None:
        """Keep the age of a pedestrian's call if vehicles blocked the crossing during its walk."""
        called_at_s = self.signals.lights["called_at_s"]
        for index in np.flatnonzero(detections.rows["lane"] == NONE).tolist():
            env_index, movement = detections.rows[["region", "movement"]][index].item()
            if (
                self.regions[env_index].movements[movement].is_walked
                and called_at_s[env_index, movement] < NEVER
            ):
                waiting_since_s = now_s - self._sumo.person.getWaitingTime(detections.ids[index])
                if waiting_since_s < called_at_s[env_index, movement] - self.interval_s:
                    oldest_other_s = np.delete(called_at_s[env_index], movement).min()
                    # It may move ahead of other calls, unless they are urgent.
                    urgent_before_s = now_s - self.rules.signals["max_wait_s"][env_index] / 2
                    earliest_s = (
                        oldest_other_s + EPSILON_S
                        if oldest_other_s < urgent_before_s
                        else waiting_since_s
                    )
                    called_at_s[env_index, movement] = min(
                        called_at_s[env_index, movement], max(waiting_since_s, earliest_s)
                    )

    def _advance_clocks(self) -> float:
        now_s = self.signals.clocks["now_s"] = self._sumo.simulation.getTime()
        if self._takeover.pending:
            self._applied_codes[self._takeover.advance(now_s)] = -1
        update_all_colours(self.rules, self.signals)
        return float(now_s)


def encode_lights(lights: np.ndarray) -> np.ndarray:
    """Return each light's colour, with a separate code for red-and-amber."""
    return np.where(lights["is_red_amber"], _RED_AMBER, lights["colour"])


def format_state(region: Region, codes: np.ndarray) -> str:
    """Return SUMO's state for the `codes` [M] that `encode_lights` gives."""
    letters = ["r"] * len(region.phases[0].state)
    for movement, code in zip(region.movements, codes.tolist(), strict=False):
        for link in movement.links:
            letters[link] = _LETTERS[code]
    return "".join(letters)


@compiled
def take_actions(rules: TimingRules, signals: SignalState, actions: np.ndarray) -> None:
    for env_index in range(len(actions)):
        take_action(rules, signals, env_index, actions[env_index])
        update_colours(rules, signals, env_index)


@compiled
def update_all_colours(rules: TimingRules, signals: SignalState) -> None:
    for env_index in range(len(signals.clocks)):
        update_colours(rules, signals, env_index)
