"""Runs one episode under a controller, to score and record it or to show it in the GUI."""

import os
import time
from pathlib import Path

import libsumo
import numpy as np

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.models.recording import concatenate_recordings
from trafficmbrl.sumo.gridlock import GridlockDetector
from trafficmbrl.sumo.jobs import Episode, EpisodeJob
from trafficmbrl.sumo.launch import equip_all_vehicles
from trafficmbrl.sumo.recorder import Recorder
from trafficmbrl.sumo.simulation import DelayMeter, Simulation
from trafficmbrl.sumo.windows import MIN_SIMULATED_S, estimate_delay_s

_MAX_SETUP_CPU_S = 1  # to attach a controller and load cached kernels; any more is compilation
_MIN_SAMPLE_FRACTION = 0.2  # of max_wall_s, before a timeout is predicted


def build_controller(job: EpisodeJob) -> Controller:
    """Return the job's controller. With a `temperature`, it samples actions by Gumbel noise."""
    controller = Controller(job.weights, job.settings, job.left_to_plan)
    if job.temperature:
        rng = np.random.default_rng(job.seed)
        controller.exploration_noise = lambda shape: rng.gumbel(0, job.temperature, shape)
    return controller


def run_episode(output_directory: Path, job: EpisodeJob) -> Episode:
    """Simulate each of `job.windows` from an empty network, or else the scenario from its begin."""
    timeout, windows, results, recordings, gridlocks = _Timeout(job), [], [], [], []
    duration_s, choice_count, table_choice_count = 0.0, 0, 0
    config = equip_all_vehicles(job.config, output_directory)(job.config)
    for window in job.windows or (None,):
        simulation = Simulation(
            config, job.seed, output_directory, window=window, max_duration_s=job.max_duration_s
        )
        timeout.start_window(simulation, earlier_windows_s=duration_s)
        controller, detector = build_controller(job), GridlockDetector(libsumo)
        controller.attach(libsumo)
        recorder = None
        if job.records and controller.driver:
            recorder = Recorder(libsumo, controller.driver, job.settings.model == "latent")
        delay_meter = DelayMeter(simulation)
        simulation.run(
            controller.step,
            on_decision=[recorder.record_step] if recorder else [],
            after_step=[delay_meter.record_step, detector.record_step, timeout.record_step],
            until=timeout.should_stop,
        )
        duration_s += simulation.elapsed_s
        windows.append(simulation.window)
        results.append(delay_meter.build_result(simulation.close_and_read_trips()))
        gridlocks += detector.gridlocks
        choice_count += controller.choices
        table_choice_count += controller.table_choices
        if recorder:
            recording = recorder.build_recording(
                job.seed, simulation.is_full_episode(simulation.now_s)
            )
            recordings.append(recording.resample(job.settings.decision_interval_s))
        if not simulation.is_finished():
            break
    if recordings and simulation.is_finished() and not any(len(r.sources) for r in recordings):
        raise InputError(
            f"it has no demand at its signals: no vehicle approaches one in {duration_s:g} s"
        )
    return Episode(
        delay_s=estimate_delay_s(windows, results),
        entry_wait_s=sum(w.weight * r.entry_wait_s for w, r in zip(windows, results, strict=True)),
        vehicle_count=sum(result.vehicle_count for result in results),
        duration_s=duration_s,
        cpu_s=time.process_time() - timeout.compile_cpu_s,
        recording=concatenate_recordings(recordings) if recordings else None,
        table_share=table_choice_count / max(choice_count, 1),
        cut_after_s=None if simulation.is_finished() else timeout.stepping_s,
        window_results=tuple(results),
        gridlocks=tuple(gridlocks),
    )


def run_gui_episode(output_directory: Path, job: EpisodeJob, delay_ms: int) -> None:
    """Show `job` in a window, until the scenario ends or the user closes the window.

    libsumo's built-in GUI needs no TraCI server, and so opens no port.
    The window stays open until the process ends, because `libsumo.close` deadlocks with a GUI.
    """
    os.environ["LIBSUMO_GUI"] = "1"
    error_log = output_directory / "trafficmbrl-errors.log"
    # Without --quit-on-end, a simulation error opens a dialog and the step never returns.
    options = ["--start", "--quit-on-end", "--delay", str(delay_ms), "--error-log", str(error_log)]
    simulation = Simulation(job.config, job.seed, output_directory, options)
    if not libsumo.hasGUI():
        raise InputError("it cannot be shown, because this build of libsumo has no GUI")
    controller = build_controller(job)
    try:
        controller.attach(libsumo)
        simulation.run(controller.step)
    except libsumo.FatalTraCIError:
        # Both an error and closing the window unload the scenario. Only an error is logged.
        if libsumo.isLoaded() or error_log.stat().st_size:
            raise


class _Timeout:
    """Enforces `max_wall_s` on all steps but each window's first, which may compile kernels."""

    def __init__(self, job: EpisodeJob) -> None:
        self.stepping_s = self.compile_cpu_s = 0.0
        self._max_wall_s = job.max_wall_s
        self._planned_s = sum(window.simulated_s for window in job.windows) * job.predicts_timeout

    def start_window(self, simulation: Simulation, earlier_windows_s: float) -> None:
        """Pause the clock until the first step of `simulation` has ended."""
        self._simulation, self._earlier_windows_s = simulation, earlier_windows_s
        self._paused_at_cpu_s, self._has_expired = time.process_time(), False

    def record_step(self, elapsed_s: float) -> None:
        """Test whether `max_wall_s` has passed, or is predicted to pass before the job ends."""
        if self._simulation.step_count == 1:
            setup_cpu_s = time.process_time() - self._paused_at_cpu_s
            self.compile_cpu_s += max(setup_cpu_s - _MAX_SETUP_CPU_S, 0)
            self._origin_s = time.monotonic() - self.stepping_s
        simulated_s = self._earlier_windows_s + elapsed_s
        self.stepping_s = expected_s = time.monotonic() - self._origin_s
        if self.stepping_s > _MIN_SAMPLE_FRACTION * self._max_wall_s:
            expected_s *= max(self._planned_s / simulated_s, 1)
        self._has_expired = simulated_s >= MIN_SIMULATED_S and expected_s > self._max_wall_s

    def should_stop(self) -> bool:
        """Return whether the timeout has expired or the current window has ended."""
        return self._has_expired or self._simulation.is_finished()
