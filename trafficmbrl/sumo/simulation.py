"""Defines the episode loop, which every job runs with its own controller and observers."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import libsumo
import numpy as np

from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.process import send_heartbeat
from trafficmbrl.sumo.trips import TRIPS_FILE, Trips, compute_mean, read_trips
from trafficmbrl.sumo.windows import Window, WindowResult

if TYPE_CHECKING:
    from trafficmbrl.signals.sensing import Detections

TOLERANCE_S = 1e-6
_SKIP_PERIOD_S = 10

type StepObserver = Callable[[float], None]  # receives `Simulation.elapsed_s`
type DecisionObserver = Callable[[Detections], None]


class Simulation:
    """Starts SUMO at the beginning of the window's warm-up, with the further SUMO `options`.

    With `window` None, it simulates the scenario from its begin, for at most `max_duration_s`.
    """

    def __init__(
        self,
        config: Path,
        seed: int,
        output_directory: Path,
        options: Sequence[str] = (),
        window: Window | None = None,
        max_duration_s: float = math.inf,
    ) -> None:
        if window and window.is_seekable:
            options = [*options, "--begin", f"{window.start_s - window.warm_up_s:.3f}"]
        duration_s = start_sumo(config, seed, output_directory, options)
        load_time_s = libsumo.simulation.getTime()
        self.window = window or Window(load_time_s, load_time_s + min(duration_s, max_duration_s))
        _skip_to(self.window.start_s - self.window.warm_up_s)
        self.begin_s = self.now_s = libsumo.simulation.getTime()
        self.has_skipped = self.begin_s != load_time_s
        self.step_s, self.step_count = libsumo.simulation.getDeltaT(), 0
        self._scenario_end_s = load_time_s + duration_s
        self._trips_path = output_directory / TRIPS_FILE

    def run(
        self,
        control: Callable[[], Detections | None] = lambda: None,
        *,
        before_control: Sequence[StepObserver] = (),
        on_decision: Sequence[DecisionObserver] = (),
        after_step: Sequence[StepObserver] = (),
        until: Callable[[], bool] | None = None,
    ) -> None:
        """Step SUMO until `until` returns true, or by default until the window ends.

        `control` sets the signals before each step, and returns the detections at a decision.
        """
        should_stop = until or self.is_finished
        while not should_stop():
            for observe in before_control:
                observe(self.elapsed_s)
            if detections := control():
                for observe_decision in on_decision:
                    observe_decision(detections)
            libsumo.simulationStep()
            send_heartbeat()
            self.now_s = libsumo.simulation.getTime()
            self.step_count += 1
            for observe in after_step:
                observe(self.elapsed_s)

    @property
    def elapsed_s(self) -> float:
        """The simulated seconds so far, with the warm-up."""
        return self.now_s - self.begin_s

    def has_reached(self, time_s: float) -> bool:
        return self.now_s > time_s - TOLERANCE_S

    def is_finished(self) -> bool:
        return self.has_reached(self.window.end_s)

    def is_full_episode(self, time_s: float) -> bool:
        """Return whether there is no warm-up and the scenario has ended by `time_s`."""
        return not self.window.warm_up_s and time_s > self._scenario_end_s - TOLERANCE_S

    def close_and_read_trips(self) -> Trips:
        """Close SUMO, which then writes the unfinished trips, and return all trips."""
        libsumo.close()
        return read_trips(self._trips_path)


class DelayMeter:
    """Measures the delay in a simulation's window, without the part accrued in its warm-up."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, window = simulation, simulation.window
        self._snapshot_times_s = [window.start_s, (window.start_s + window.end_s) / 2]
        self._snapshots: list[tuple[float, dict[str, float]]] = []  # a time, and delays by vehicle
        if not window.warm_up_s:  # every trip counts in full, also one from a loaded state
            self._snapshots.append(
                (simulation.begin_s if simulation.has_skipped else -math.inf, {})
            )
            del self._snapshot_times_s[0]

    def record_step(self, _elapsed_s: float) -> None:
        """Store each vehicle's delay so far, at the window's start and at its middle."""
        while self._snapshot_times_s and self._simulation.has_reached(self._snapshot_times_s[0]):
            del self._snapshot_times_s[0]
            self._snapshots.append((self._simulation.now_s, _read_current_delays_s()))

    def build_result(self, trips: Trips) -> WindowResult:
        """Return the result, which covers only the time simulated if the window is unfinished."""
        now_s, step_s = self._simulation.now_s, self._simulation.step_s
        departs_s, waits_s = trips.vehicles["depart"], trips.vehicles["departDelay"]
        due_s = np.where(departs_s < 0, now_s, departs_s) - waits_s
        totals_s, masks = [], []
        for time_s, delays_s in [*self._snapshots, (math.inf, {}), (math.inf, {})][:2]:
            was_present = np.array([name in delays_s for name in trips.ids], bool)
            is_new = ~was_present & (due_s > time_s - step_s)
            totals_s.append(
                float(trips.delays_s[was_present | is_new].sum()) - sum(delays_s.values())
            )
            masks.append(is_new)
        return WindowResult(
            int(masks[0].sum()), totals_s[0], totals_s[1], compute_mean(waits_s[masks[0]])
        )


def _read_current_delays_s() -> dict[str, float]:
    """Return the delay so far of each vehicle that is on the road or waiting to depart."""
    vehicle = libsumo.vehicle
    waits_s = {
        name: vehicle.getDepartDelay(name) for name in libsumo.simulation.getPendingVehicles()
    }
    return waits_s | {
        name: vehicle.getDepartDelay(name) + vehicle.getTimeLoss(name)
        for name in vehicle.getIDList()
    }


def _skip_to(time_s: float) -> None:
    """Reach `time_s` with an empty network, where a later `--begin` would change the demand."""
    while (now_s := libsumo.simulation.getTime()) < time_s - 1e-3:
        libsumo.simulationStep(min(now_s + _SKIP_PERIOD_S, time_s))
        for name in (*libsumo.vehicle.getIDList(), *libsumo.simulation.getPendingVehicles()):
            libsumo.vehicle.remove(name)
        send_heartbeat()
