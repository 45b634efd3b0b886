"""Steps a batch of environments, each of which simulates one region."""

from collections.abc import Sequence

import numpy as np

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.backend.jit import kernel
from trafficmbrl.models.physics.geometry import build_geometry
from trafficmbrl.models.physics.prefetch import prefetch_next_env
from trafficmbrl.models.physics.state import (
    ARRIVAL,
    BINS,
    BLOCK_FLAGS,
    ENTRY,
    ENV_STATE,
    HEADWAY_FACTORS,
    QUEUE,
    VEHICLE_TYPE,
    DemandTables,
    Geometry,
    InfluenceSample,
    SimState,
)
from trafficmbrl.models.physics.step import step_env
from trafficmbrl.models.physics.vehicle_store import VehicleStore
from trafficmbrl.settings import Settings
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import TimingRules, build_timing_rules
from trafficmbrl.signals.timing import SignalState, create_signal_state, start_phase

_VARIANT_COUNT = 64


class LocalSimulator:
    """A batch of environments, in which environment `i` starts with region `i % len(regions)`.

    `features` [num_envs, M, F] is updated in place.
    """

    def __init__(
        self, regions: Sequence[Region], settings: Settings, num_envs: int, device: Device = CPU
    ) -> None:
        self.regions, self.interval_s, self.device = regions, settings.decision_interval_s, device
        self.rules, self.geometry = device.to_device(
            (build_timing_rules(regions, settings), build_geometry(regions))
        )
        entry_count = max(region.entry_count for region in regions)
        empty_demand = DemandTables(
            entries=np.zeros((1, len(regions), entry_count), ENTRY),
            arrivals=np.zeros(0, ARRIVAL),
            vehicle_types=np.zeros(0, VEHICLE_TYPE),
        )
        self.demand = device.to_device(empty_demand)
        self._vehicle_type_offsets = np.zeros(num_envs, int)
        self._static_features = build_static_features(regions)
        self.assign_regions(np.arange(num_envs) % len(regions))
        store, lane_count = VehicleStore.empty(num_envs, device), self.geometry.lanes.shape[1]
        concurrent_count = num_envs if device.is_gpu else 1
        envs, *others = device.to_device(
            (
                np.zeros(num_envs, ENV_STATE),
                np.zeros((num_envs, entry_count), QUEUE),
                np.zeros(num_envs, np.uint32),
                np.zeros(self.signals.lights.shape, np.int8),
                np.zeros((num_envs, lane_count + 1), np.uint16),
                np.zeros((concurrent_count, store.blocks.shape[1]), BLOCK_FLAGS),
                np.zeros((concurrent_count, lane_count + 1), np.uint16),
                np.zeros((concurrent_count, 1), BINS),
            )
        )
        self.state = SimState(envs, store, *others)
        self.zero_influence = device.to_device(
            InfluenceSample.zeros(self.rules, num_envs, entry_count)
        )
        self._zero_actions, self._rewards = device.to_device(
            (np.zeros(num_envs, int), np.zeros(num_envs, "f4"))
        )

    def assign_regions(self, env_regions: np.ndarray) -> None:
        """Set the [num_envs] region indices. `load_demand` must be called next."""
        self.env_regions = env_regions
        step_order = np.argsort(env_regions, kind="stable")  # keeps a region's tables cached
        self._step_order, self.signals, self.features = self.device.to_device(
            (
                step_order,
                create_signal_state(self.rules, env_regions),
                self._static_features[env_regions],
            )
        )

    def load_demand(
        self,
        demand: DemandTables,
        headway_levels: np.ndarray,
        rng: np.random.Generator,
        driver_spread: float = 0,
    ) -> None:
        """Load `demand`, and reset every environment.

        `headway_levels` [num_envs] are fractional indices into HEADWAY_FACTORS, which are rounded
        stochastically. A nonzero `driver_spread` randomises each environment's vehicle types.
        """
        vehicle_types = np.tile(demand.vehicle_types, len(HEADWAY_FACTORS))
        vehicle_types["headway_s"] *= np.repeat(HEADWAY_FACTORS, len(demand.vehicle_types))
        levels = (headway_levels + rng.random(len(headway_levels))).astype(int)
        self._vehicle_type_offsets = levels.clip(0, len(HEADWAY_FACTORS) - 1) * len(
            demand.vehicle_types
        )
        if driver_spread:
            self._vehicle_type_offsets += len(vehicle_types) * rng.integers(
                _VARIANT_COUNT, size=len(headway_levels)
            )
            vehicle_types = randomize_vehicle_types(vehicle_types, driver_spread, rng)
        tables = DemandTables(np.array(demand.entries), np.array(demand.arrivals), vehicle_types)
        self.demand = self.device.to_device(tables)
        with self.device.on_host(self.state.periods):
            self.state.periods[:] = 0
        self.reset(np.arange(len(headway_levels)), rng)

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Empty these environments, and start each at a random offset in the recorded arrivals."""
        envs, queues, signals = self.state.envs, self.state.queues, self.signals
        with self.device.on_host(envs, queues, signals.lights, signals.clocks):
            envs[env_indices], queues[env_indices], signals.lights[env_indices] = 0, 0, 0
            envs["vehicle_type_offset"][env_indices] = self._vehicle_type_offsets[env_indices]
            envs["rng_state"][env_indices] = rng.integers(2**32, size=len(env_indices))
            queues["cursor"][env_indices] = rng.integers(
                2**30, size=(len(env_indices), queues.shape[1])
            )
            signals.clocks["now_s"][env_indices] = 0
            start_phase(self.rules, signals, env_indices, 0, 0.0)
        self._step(self.device.to_device(env_indices), self._zero_actions, 0, self.zero_influence)

    def step(self, actions: np.ndarray, influence: InfluenceSample) -> np.ndarray:
        """Step one decision interval. Return [num_envs] rewards, which the next step overwrites."""
        self._step(self._step_order, actions, self.interval_s, influence)
        return self._rewards

    def get_vehicles(self, env_index: int) -> np.ndarray:
        """Return a copy of one environment's vehicle records."""
        store, envs = self.state.vehicle_store, self.state.envs
        with self.device.on_host(store, envs):
            return store.get_vehicles(env_index, envs["vehicle_count"][env_index])

    def _step(
        self,
        env_indices: np.ndarray,
        actions: np.ndarray,
        duration_s: int,
        influence: InfluenceSample,
    ) -> None:
        self.device.run_kernel(
            step_batch_item,
            len(env_indices),
            self.rules,
            self.geometry,
            self.demand,
            self.signals,
            self.state,
            env_indices,
            actions,
            duration_s,
            influence,
            self.features,
            self._rewards,
        )


def randomize_vehicle_types(
    vehicle_types: np.ndarray, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """Return _VARIANT_COUNT concatenated copies of `vehicle_types`, each perturbed as a whole.

    Every perturbation lowers the capacity, since real traffic is slower than its models.
    """
    variants = np.tile(vehicle_types, _VARIANT_COUNT)
    magnitudes = spread * abs(rng.normal(size=(4, _VARIANT_COUNT))).repeat(
        len(vehicle_types), axis=1
    )
    variants["accel"] *= np.exp(-magnitudes[0])
    variants["decel"] *= np.exp(-magnitudes[1] / 2)
    variants["headway_s"] *= np.exp(magnitudes[2] / 3)
    variants["startup_delay_s"] += magnitudes[3] / 2
    return variants


@kernel
def step_batch_item(
    index: int,
    rules: TimingRules,
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    env_indices: np.ndarray,
    actions: np.ndarray,
    duration_s: int,
    influence: InfluenceSample,
    features: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Step environment `env_indices[index]`, and write its features and reward."""
    env_index = env_indices[index]
    prefetch_next_env(
        index, env_indices, rules, geometry, demand, signals, state, actions, influence, features
    )
    action, env_features = actions[env_index], features[env_index]
    rewards[env_index] = step_env(
        rules,
        geometry,
        demand,
        signals,
        state,
        env_index,
        action,
        duration_s,
        influence,
        env_features,
    )
