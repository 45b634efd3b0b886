"""A controller that improves on its policy's action by online planning (He et al., 2020)."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sumolib.miscutils import parseTime

from trafficmbrl.control.controller import Controller
from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.influence.augmented import RootState
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.planning.closures import close_lanes, divert_demand
from trafficmbrl.planning.lookahead import Lookahead, select_improved_actions
from trafficmbrl.runs.files import MANIFEST, list_manifest_scenarios
from trafficmbrl.runs.model_files import load_critic, load_world_model
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.settings import Actuation, Sensors
from trafficmbrl.signals.sensing import Detections
from trafficmbrl.storage import load_json, parse_run_path
from trafficmbrl.sumo.windows import Window, find_step

MAX_ROLLOUTS, MAX_HORIZON_S = 4096, 600
_ROLLOUTS_PER_BATCH = 16
_Z_THRESHOLD = 1.5  # standard errors by which a phase must beat the policy's action


class Planner(Controller):
    """Evaluates each phase in the run's local model, and selects one that beats the policy's.

    It runs `rollouts` rollouts of each phase, or stops after `budget_ms` per signal. The run's
    policy acts in the rollouts, and its critic estimates the value of their last states.
    """

    def __init__(
        self,
        run: str | Path,
        *,
        budget_ms: float = 50,
        rollouts: int = 16,
        horizon_s: float = 30,
        seed: int = 0,
    ) -> None:
        if not (budget_ms > 0 and 0 < rollouts <= MAX_ROLLOUTS and 0 < horizon_s <= MAX_HORIZON_S):
            raise InputError(
                f"budget_ms must be over 0, rollouts from 1 to {MAX_ROLLOUTS}, and horizon_s "
                f"over 0 and at most {MAX_HORIZON_S}."
            )
        self._run = run_path = parse_run_path(run)
        controller, self._model = Controller.load(run_path), load_world_model(run_path)
        if not controller.weights:
            raise InputError(
                f"{run_path} kept the scenario's own plan, so it has no policy to plan with."
            )
        if (controller.settings.sensors, controller.settings.actuation) != (Sensors(), Actuation()):
            raise InputError(
                f"{run_path} has [sensors] or [actuation] settings. A planner has to see every "
                "vehicle, and act at once."
            )
        super().__init__(controller.weights, controller.settings, controller.left_to_plan)
        self._rollout_rng = np.random.default_rng(seed)
        self._critic = load_critic(run_path)
        self._budget_s = budget_ms / 1000
        self._batch_count = math.ceil(rollouts / _ROLLOUTS_PER_BATCH)
        self._horizon_steps = math.ceil(horizon_s / self.settings.decision_interval_s)
        self._closed_lanes: set[str] = set()
        self.overruled = 0  # the number of the policy's actions that planning has replaced

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(path)

    def close_lane(self, lane: str) -> None:
        """Mark a lane that leads to a signal as closed in the model. SUMO is not changed."""
        lane_ids = {
            approach_lane.id for region in self._model.regions for approach_lane in region.lanes
        }
        if lane not in lane_ids:
            hint = format_suggestion(lane, lane_ids)
            raise InputError(f"No lane '{lane}' leads to a signal of {self._run}.{hint}")
        self._closed_lanes.add(lane)
        self._build_lookahead()

    def open_lane(self, lane: str) -> None:
        """Undo `close_lane`."""
        self._closed_lanes.discard(lane)
        self._build_lookahead()

    def attach(self, sumo: Any) -> None:
        super().attach(sumo)
        self._begin_s = parseTime(sumo.simulation.getOption("begin"))
        self._windows = self._select_windows(Path(sumo.simulation.getOption("configuration-file")))
        model_regions = self._model.regions
        regions = self.driver.regions if self.driver else ()
        for region in regions:
            if region not in model_regions:
                raise InputError(
                    f"{self._run} has no model of signal {region.signal} as it is here. A planner "
                    "needs the lanes and timings that it was trained on, with no lane closed yet."
                )
        self._shard = list(map(model_regions.index, regions))
        self._build_lookahead()

    @use_single_thread()
    def choose(self, driver: SignalDriver, sightings: Detections) -> np.ndarray:
        deadline = time.monotonic() + self._budget_s * len(driver.regions)
        actions, masks = super().choose(driver, sightings), driver.signals.masks
        step = self.find_recorded_step(float(driver.signals.clocks["now_s"][0]))
        root_state = RootState(step, driver.signals, driver.features, sightings)
        batches = []
        for _ in range(self._batch_count if masks.sum(axis=1).max() > 1 else 0):
            costs_s = self._lookahead.estimate_costs_s(
                root_state,
                self._horizon_steps,
                self._rollout_rng,
                lambda: time.monotonic() > deadline,
            )
            if costs_s is None:
                break
            batches.append(costs_s)
        if not batches:
            return actions
        improved = select_improved_actions(actions, np.concatenate(batches, 2), masks, _Z_THRESHOLD)
        self.overruled += int((improved != actions).sum())
        return improved

    def find_recorded_step(self, time_s: float) -> int:
        """Return the step of the run's recordings that represents the demand at `time_s`."""
        interval_s = self.settings.decision_interval_s
        if self._windows:
            return find_step(self._windows, time_s, interval_s)
        return int((time_s - self._begin_s) / interval_s)

    def _select_windows(self, config: Path) -> tuple[Window, ...]:
        """Return the windows of the run's only scenario, or of the one whose file is `config`."""
        manifest = load_json(self._run / MANIFEST)
        scenarios = list_manifest_scenarios(manifest)
        for (path, _), windows in zip(scenarios, load_windows(manifest), strict=True):
            if len(scenarios) == 1 or Path(path).resolve() == config.resolve():
                return windows
        return ()

    def _build_lookahead(self) -> None:
        """Rebuild the simulator and the lookahead for the current regions and lane closures."""
        if not self.driver:
            return
        regions = [close_lanes(region, self._closed_lanes) for region in self.driver.regions]
        (params,) = self._model.build_shard_params([self._shard])
        params = replace(
            params, demand=divert_demand(params.demand, self.driver.regions, self._closed_lanes)
        )
        num_envs = _ROLLOUTS_PER_BATCH * sum(len(region.phases) for region in regions)
        simulator = create_simulator(regions, self.settings, num_envs)
        self._lookahead = Lookahead(
            simulator, _ROLLOUTS_PER_BATCH, self.policy, self._critic, self.settings.learning
        )
        simulator.reset_all(params, self._rollout_rng)
