"""Runs a measured episode in this process."""

import xml.etree.ElementTree as ET
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import libsumo
import numpy as np
from sumolib.miscutils import parseTime

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.calibrator_flows import scale_calibrator_files
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.gridlock import GridlockDetector
from trafficmbrl.sumo.launch import equip_all_vehicles, format_options
from trafficmbrl.sumo.measuring.audit import Audit
from trafficmbrl.sumo.measuring.controllers import (
    create_controller,
    get_sensing,
    wrap_controller_errors,
)
from trafficmbrl.sumo.measuring.passages import FinalState, compute_signal_delays
from trafficmbrl.sumo.measuring.records import ControllerFactory, MeasuredEpisode, MeasuredJob
from trafficmbrl.sumo.measuring.trajectories import TrajectoryRecorder
from trafficmbrl.sumo.simulation import DelayMeter, Simulation, StepObserver
from trafficmbrl.sumo.trips import Trips, compute_mean

_ROUTES, _SUMMARY, _STATISTICS = (
    f"trafficmbrl-{name}.xml" for name in ("routes", "steps", "totals")
)
_ROUTE_DETAILS = ("exit-times", "write-unfinished", "last-route", "internal", "speedfactor")
_ROUTE_VARIANTS = ("dua", "skip-ptlines", "sorted")
_QUEUE_SAMPLE_COUNT = 500
_QUEUE_PERIOD_S = 7  # divides few cycle lengths, which avoids aliasing
_MIN_STOP_WAIT_S = 2  # a shorter wait to depart is only for the next step, or for a gap


def build_output_options(output_directory: Path, duration_s: float) -> list[str]:
    """Return the SUMO options that add the route, emission, queue and statistics outputs."""
    period_count = max(1, round(duration_s / _QUEUE_SAMPLE_COUNT / _QUEUE_PERIOD_S))
    options = {
        # A random assignment would change which vehicles get the scenario's other devices.
        **{f"device.{name}.deterministic": "true" for name in ("emissions", "vehroute")},
        **{f"device.{name}.probability": 1 for name in ("emissions", "vehroute")},
        "emissions.volumetric-fuel": "false",
        "vehroute-output": output_directory / _ROUTES,
        **{f"vehroute-output.{name}": "true" for name in _ROUTE_DETAILS},
        **{f"vehroute-output.{name}": "false" for name in _ROUTE_VARIANTS},
        "summary-output": output_directory / _SUMMARY,
        "summary-output.period": _QUEUE_PERIOD_S * period_count,
        "statistic-output": output_directory / _STATISTICS,
    }
    return format_options({f"--{name}": value for name, value in options.items()})


def run_measured_episode(output_directory: Path, job: MeasuredJob) -> MeasuredEpisode:
    """Run `job` under the timing audit, and return its metrics."""
    simulation = _start_simulation(output_directory, job)
    time_to_teleport_s = parseTime(libsumo.simulation.getOption("time-to-teleport"))
    delay_meter, gridlock_detector = DelayMeter(simulation), GridlockDetector(libsumo)
    phase_states = {r.signal: [phase.state for phase in r.phases] for r in job.regions}
    audit = Audit(libsumo, job.signals, job.settings, phase_states)
    trajectory_recorder = TrajectoryRecorder(libsumo, job.replay_window)
    with wrap_controller_errors(job.control, "the controller failed to start"):
        controller = create_controller(job.control, job.settings)
        controller.attach(libsumo)

    def step_controller() -> None:
        with wrap_controller_errors(
            job.control, f"the controller failed after {simulation.elapsed_s:g} s"
        ):
            controller.step()

    observers: list[StepObserver] = [audit.record_step, trajectory_recorder.record_step]
    observers.append(delay_meter.record_step if job.window else gridlock_detector.record_step)
    simulation.run(step_controller, after_step=observers)
    audit.close(simulation.elapsed_s)
    final_state = FinalState(libsumo)
    trips = simulation.close_and_read_trips()
    violations = dict(sum(audit.violations.values(), Counter[str]()))
    if job.window:
        result = delay_meter.build_result(trips)
        delay_s = result.total_delay_s / max(result.vehicle_count, 1)
        return MeasuredEpisode({"delay_s": delay_s}, violations, window_result=asdict(result))
    if not trips.ids:
        raise InputError("no vehicle was due to depart")
    metrics = _compute_trip_metrics(trips, final_state.bus_types) | _read_incident_counts(
        output_directory / _STATISTICS
    )
    metrics["timing_violations"] = sum(violations.values())
    by_signal, by_movement = compute_signal_delays(
        output_directory / _ROUTES, final_state, job.regions, trips, simulation.elapsed_s
    )
    queues = _read_queues(output_directory / _SUMMARY, simulation.begin_s)
    metrics["queue"] = compute_mean(np.array([halted + pending for _, halted, pending in queues]))
    return MeasuredEpisode(
        measures=metrics,
        violations=violations,
        by_signal=by_signal,
        by_movement=by_movement,
        queues=queues,
        switches=audit.get_switches(job.replay_window) if job.replay_window else {},
        film=trajectory_recorder.build_arrays(),
        violations_by_signal={signal: dict(kinds) for signal, kinds in audit.violations.items()},
        gridlocks=gridlock_detector.gridlocks,
        sensing=get_sensing(controller),
        time_to_teleport_s=time_to_teleport_s if time_to_teleport_s > 0 else None,
    )


def _start_simulation(output_directory: Path, job: MeasuredJob) -> Simulation:
    """Start SUMO with the job's calibrator scale, signal programs and outputs."""
    scaled_files = scale_calibrator_files(job.config, job.calibrator_scale)
    get_input_path = equip_all_vehicles(job.config, output_directory, scaled_files)
    options = list(job.options)
    if not job.window:
        options += build_output_options(output_directory, job.duration_s)
    if job.control.programs:
        programs_path = output_directory / "trafficmbrl-programs.xml"
        programs_path.write_text(job.control.programs, "utf-8")
        additional_paths = map(get_input_path, filter(None, job.additional_files.split(",")))
        options += ["-a", ",".join(map(str, [*additional_paths, programs_path]))]
    return Simulation(
        get_input_path(job.config), job.seed, output_directory, options, job.window, job.duration_s
    )


def check_controller(
    output_directory: Path, control: ControllerFactory, settings: Settings
) -> None:
    """Build the controller, so that an error in user code is raised before any episode runs."""
    with wrap_controller_errors(control, "no controller can be made from it"):
        controller = create_controller(control, settings)
        _ = controller.attach, controller.step


def _read_queues(summary_path: Path, begin_s: float) -> list[tuple[float, int, int]]:
    """Return each sample's seconds since `begin_s`, halted count and count waiting to depart."""
    steps = (step.attrib for step in ET.parse(summary_path).getroot())
    return [(float(s["time"]) - begin_s, int(s["halting"]), int(s["waiting"])) for s in steps]


def _compute_trip_metrics(trips: Trips, bus_types: set[str]) -> dict[str, float | None]:
    vehicles, delays_s, walk_delays_s = trips.vehicles, trips.delays_s, trips.pedestrian_delays_s
    is_bus = np.array([type_id in bus_types for type_id in trips.types], bool)
    return {
        "delay_s": compute_mean(delays_s),
        "delay_p95_s": float(np.percentile(delays_s, 95)),
        "longest_wait_s": float((vehicles["waitingTime"] + vehicles["departDelay"]).max(initial=0)),
        "travel_time_s": compute_mean(vehicles["duration"] + vehicles["departDelay"]),
        "stops": compute_mean(
            vehicles["waitingCount"] + (vehicles["departDelay"] > _MIN_STOP_WAIT_S)
        ),
        "vehicles": len(vehicles),
        "arrived": int((vehicles["arrival"] >= 0).sum()),
        "bus_delay_s": compute_mean(delays_s[is_bus]) if is_bus.any() else None,
        "pedestrian_delay_s": compute_mean(walk_delays_s) if len(walk_delays_s) else None,
        "fuel_kg": float(vehicles["fuel_abs"].sum() / 1e6),
        "co2_kg": float(vehicles["CO2_abs"].sum() / 1e6),
    }


def _read_incident_counts(statistics_path: Path) -> dict[str, float | None]:
    totals = {part.tag: part.attrib for part in ET.parse(statistics_path).getroot()}
    return {
        "teleports": int(totals["teleports"]["total"]),
        "collisions": int(totals["safety"]["collisions"]),
        "emergency_brakings": int(totals["safety"]["emergencyBraking"]),
    }
