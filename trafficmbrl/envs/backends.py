"""The two simulators behind the environments, SUMO and the local one, with one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.models.physics.lane_counts import LaneCounter
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.settings import DeviceName, Settings
from trafficmbrl.signals.lane_counts import LaneCounts
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.snapshot import Snapshot
from trafficmbrl.sumo.jobs import ScenarioInfo, start_inspection, start_interactive_episode
from trafficmbrl.sumo.process import SumoProcess

LOCAL_EPISODE_S = 3600.0
_SUMO_SEED_COUNT = 2**31


class Backend(Protocol):
    """A simulator of `num_envs` environments. Environment `i` is `regions[i % len(regions)]`."""

    regions: Sequence[Region]
    num_envs: int
    interval_s: float
    duration_s: float

    def reset(self, seed: int | None, rng: np.random.Generator) -> Snapshot: ...
    def step(self, actions: np.ndarray) -> Snapshot: ...
    def get_lane_counts(self) -> LaneCounts: ...
    def close(self) -> None: ...


def open_backend(
    scenario: str | Path,
    simulator: str,
    run: str | Path | None,
    settings: Settings | str | Path | None,
    signals: Sequence[str] | None,
) -> Backend:
    """Return a backend with one environment for each of `signals`, by default all of them."""
    if simulator == "local":
        return LocalBackend(scenario, run, settings, signals)
    if simulator != "sumo":
        raise InputError(f"simulator must be 'sumo' or 'local', not {simulator!r}.")
    if run is not None:
        raise InputError("run= gives the influence predictor, which only simulator='local' uses.")
    return SumoBackend(find_scenario(scenario), Settings.load(settings), signals)


def _select_region_indices(regions: Sequence[Region], signals: Sequence[str] | None) -> list[int]:
    """Return the index in `regions` of each distinct name in `signals`, by default all of them."""
    index_by_signal = {region.signal: index for index, region in enumerate(regions)}
    names = dict.fromkeys(
        map(str, [signals] if isinstance(signals, str) else signals or index_by_signal)
    )
    for name in names.keys() - index_by_signal.keys():
        raise InputError(
            f"There is no signal '{name}' to control.{format_suggestion(name, index_by_signal)}"
        )
    return [index_by_signal[name] for name in names]


class SumoBackend:
    """Runs each episode in a new SUMO process. Signals not in `signals` keep their programs."""

    def __init__(self, config: Path, settings: Settings, signals: Sequence[str] | None) -> None:
        info: ScenarioInfo = start_inspection(config, settings).result()
        self.regions: Sequence[Region] = [
            info.regions[i] for i in _select_region_indices(info.regions, signals)
        ]
        self.num_envs = len(self.regions)
        self.interval_s, self.duration_s = info.interval_s, info.duration_s
        self._config, self._settings = config, settings
        self._process: SumoProcess | None = None

    def reset(self, seed: int | None, rng: np.random.Generator) -> Snapshot:
        self.close()
        sumo_seed = (
            int(rng.integers(_SUMO_SEED_COUNT)) if seed is None else int(seed) % _SUMO_SEED_COUNT
        )
        self._process = start_interactive_episode(
            self._config, self._settings, self.regions, sumo_seed
        )
        return self._process.receive()

    def step(self, actions: np.ndarray) -> Snapshot:
        assert self._process
        return self._process.request(actions)

    def get_lane_counts(self) -> LaneCounts:
        assert self._process
        return self._process.request(None)

    def close(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None


class LocalBackend:
    """Steps the local simulators of `signals` in this process, on the influence predictor."""

    def __init__(
        self,
        scenario: str | Path,
        run: str | Path | None,
        settings: Settings | str | Path | None,
        signals: Sequence[str] | None,
        num_envs: int | None = None,
        device: DeviceName = "cpu",
    ) -> None:
        # These import torch, which the SUMO backend doesn't need.
        from trafficmbrl.backend.device import get_device
        from trafficmbrl.envs.influence_source import get_influence_model
        from trafficmbrl.models.influence.augmented import AugmentedSimulator

        array_device, model = get_device(device), get_influence_model(scenario, run, settings)
        region_indices = _select_region_indices(model.regions, signals)[:num_envs]
        self.regions: Sequence[Region] = [model.regions[index] for index in region_indices]
        self.num_envs = num_envs or len(region_indices)
        self.simulator = AugmentedSimulator(
            self.regions, model.settings, self.num_envs, array_device
        )
        self.interval_s: float = self.simulator.interval_s
        self.duration_s = LOCAL_EPISODE_S
        self._model_params = model.build_shard_params([region_indices])[0]
        self._lane_counter = LaneCounter(self.simulator, self.regions)
        self._zero_rewards = array_device.to_device(np.zeros(self.num_envs, np.float32))
        self._elapsed_s = 0.0

    def reset(self, seed: int | None, rng: np.random.Generator) -> Snapshot:
        self.simulator.reset_all(self._model_params, rng)
        self._elapsed_s = 0.0
        return self._make_snapshot(self._zero_rewards)

    def step(self, actions: np.ndarray) -> Snapshot:
        self._elapsed_s += self.interval_s
        return self._make_snapshot(self.simulator.sample_step(actions))

    def get_lane_counts(self) -> LaneCounts:
        return self._lane_counter.count()

    def close(self) -> None:
        """Do nothing: this backend holds no resource but memory."""

    def _make_snapshot(self, rewards: np.ndarray) -> Snapshot:
        simulator = self.simulator
        return Snapshot.from_state(self._elapsed_s, simulator.features, simulator.signals, -rewards)
