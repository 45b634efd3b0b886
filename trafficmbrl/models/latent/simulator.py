"""Environments that a latent model steps. Their signals follow the real timing rules."""

from collections.abc import Sequence

import numpy as np
import torch

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.models.influence.augmented import (
    InfluenceSampler,
    RootState,
    ShardModelParams,
    compute_rollout_steps,
)
from trafficmbrl.models.latent import stepping
from trafficmbrl.models.latent.controls import CONTROL_SIZE, OBSERVED_COLUMNS, RegionTopology
from trafficmbrl.models.latent.network import LatentNetwork, append_zero_memory, get_latent
from trafficmbrl.models.latent.stepping import ARRIVAL_SPAN, ArrivalBatch
from trafficmbrl.models.physics.state import ARRIVAL, ENV_STATE, DemandTables, InfluenceSample
from trafficmbrl.models.recording import OUTCOME_NAMES
from trafficmbrl.settings import Settings
from trafficmbrl.signals.features import EXIT_HISTORY, FLOW, PRESENT, WAIT
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.timing import NEVER, create_signal_state
from trafficmbrl.storage import Arrays


class LatentSimulator:
    """The learned `LocalModel`. Each rollout uses recorded states and a random ensemble member."""

    def __init__(
        self, regions: Sequence[Region], settings: Settings, env_count: int, device: Device = CPU
    ) -> None:
        self.regions, self.interval_s, self.device = regions, settings.decision_interval_s, device
        self.topology = RegionTopology(regions, settings)
        self.rules, self._tables = device.to_device((self.topology.rules, self.topology.tables))
        self.rollout_steps = compute_rollout_steps(settings.latent.horizon_steps, self.rules)
        self.assign_regions(np.arange(env_count) % len(regions))
        self.rng_source_index: np.ndarray | slice = slice(None)
        shape, entry_count = self.signals.lights.shape, self._tables.pedestrian_routes.shape[1]
        self.periods, self.env_state, self.passed = device.to_device(
            (
                np.zeros(env_count, np.uint32),
                np.zeros(env_count, ENV_STATE),
                np.zeros(shape, np.int8),
            )
        )
        self._spans, self._rewards = device.to_device(
            (np.zeros((env_count, entry_count), ARRIVAL_SPAN), np.zeros(env_count, np.float32))
        )
        self._arrival_features, self._controls, self._decoded, self._outcomes = (
            device.to_device(np.zeros((*shape, size), np.float32))
            for size in (WAIT, CONTROL_SIZE, len(OBSERVED_COLUMNS), len(OUTCOME_NAMES))
        )

    def compile(self) -> None:
        env_count, to_device = len(self.features), self.device.to_device
        zero_influence = to_device(InfluenceSample.zeros(self.rules, *self._spans.shape))
        self.device.run_kernel(stepping.update_signal, env_count, self.rules, self.signals)
        no_arrivals = ArrivalBatch(self._spans, to_device(np.zeros(0, ARRIVAL)))
        actions = to_device(np.zeros(env_count, np.int64))
        self._fill_controls(actions, no_arrivals, zero_influence.gates)
        self._finish_step(zero_influence.exits)

    def assign_regions(self, env_regions: np.ndarray) -> None:
        self.env_regions, device = env_regions, self.device
        self.signals, self.features = device.to_device(
            (create_signal_state(self.rules, env_regions), self.topology.features[env_regions])
        )
        self._links = torch.from_numpy(self.topology.links[env_regions]).to(device.torch)

    def reset_all(
        self,
        params: ShardModelParams,
        rng: np.random.Generator,
        arrival_logit_offsets: np.ndarray | float = 0,
        from_first_period: bool = False,
    ) -> None:
        network = LatentNetwork.from_arrays(params.network)
        self._embeddings = network.places.detach()[self.env_regions].to(self.device.torch)
        self._params, self._network = params, network.to(self.device.torch)
        self._demand = self.device.to_device(DemandTables._make(map(np.array, params.demand)))
        self._influence_sampler = InfluenceSampler(
            self, params, rng, arrival_logit_offsets, from_first_period
        )
        self.reset_between_rollouts(rng)

    def reset_between_rollouts(self, rng: np.random.Generator) -> None:
        """Reset every environment to a recorded state from its current demand period."""
        states, period_count = self._params.initial_states, len(self._params.demand.entries)
        times = (self.periods + rng.random(len(self.periods))) / period_count
        index = self.env_regions, (times * states["clocks"].shape[1]).astype(int)
        self._load_states({name: array[index] for name, array in states.items()}, rng)

    def set_state(self, root: RootState, rng: np.random.Generator) -> None:
        region_states = {
            "features": root.features[..., :PRESENT],
            "clocks": root.signals.clocks,
            "exits": root.signals.lights["exit_level"],
            "gates": root.detections.closed_gates,
        }
        states = {name: array[self.env_regions] for name, array in region_states.items()}
        self.set_state_at_step(root.step, states, rng)

    def set_state_at_step(
        self, steps: np.ndarray | int, states: Arrays, rng: np.random.Generator
    ) -> None:
        """Load `states` [N, ...], and set the influence sampler to `steps` of the scenario."""
        self._load_states(states, rng)
        self._influence_sampler.set_state(steps)

    @torch.no_grad()
    def _load_states(self, states: Arrays, rng: np.random.Generator) -> None:
        """Set each environment's dynamic "features", "clocks", "exits" and "gates"."""
        signals = self.topology.build_signals(self.env_regions, states["clocks"])
        features, lights = self.features, signals.lights
        with self.device.on_host(features, self.env_state):
            features[..., :PRESENT] = states["features"]
            seeds = rng.integers(2**32, size=len(features))
            self.env_state["rng_state"] = seeds[self.rng_source_index]
        signals.gates["is_red"] = states["gates"]
        max_wait_s = self.rules.signals["max_wait_s"][self.env_regions, None]
        called_at_s = signals.clocks["now_s"][:, None] - features[..., WAIT] * max_wait_s
        lights["called_at_s"] = np.where(features[..., WAIT] > 0, called_at_s, NEVER)
        lights["flow"], lights["exit_history"] = features[..., FLOW], features[..., EXIT_HISTORY]
        lights["exit_level"] = states["exits"]
        if signals.equipment:
            signals.equipment.waited_s[:] = features[..., WAIT] * max_wait_s
            signals.equipment.units["observation_count"] = 1
        self.signals, device = self.device.to_device(signals), self.device
        self._member = self._network.get_member(int(rng.integers(2**16)))
        self._generator = device.create_generator(rng)
        device.run_kernel(stepping.update_signal, len(features), self.rules, self.signals)
        latent = self._network.encoder(device.as_tensor(features)[..., OBSERVED_COLUMNS.tolist()])
        self._state = append_zero_memory(latent)

    def sample_step(self, actions: np.ndarray) -> np.ndarray:
        influence = self._influence_sampler.sample_influence()
        self.device.run_kernel(
            stepping.sample_arrivals,
            len(actions),
            self._demand,
            self.signals.clocks,
            self.periods,
            self.env_state,
            influence.arrivals,
            self._spans,
        )
        arrivals = ArrivalBatch(self._spans, self._demand.arrivals)
        return self.step(actions, arrivals, influence.exits, influence.gates)

    @torch.no_grad()
    def step(
        self,
        actions: np.ndarray,
        arrivals: ArrivalBatch,
        exit_levels: np.ndarray,
        closed_gates: np.ndarray,
    ) -> np.ndarray:
        """Step one decision interval with the specified influence, and return the rewards [N]."""
        member, as_tensor = self._member, self.device.as_tensor
        self._fill_controls(actions, arrivals, closed_gates)
        prediction = member.predict_transition(
            self._state, as_tensor(self._controls), self._embeddings, self._links
        )
        self._state = prediction.sample_state(self._generator, self.rng_source_index)
        torch.clamp(self._network.decoder(get_latent(self._state)), 0, out=as_tensor(self._decoded))
        as_tensor(self._outcomes).copy_(member.predict_outcomes(prediction, self._state))
        self._finish_step(exit_levels)
        return self._rewards

    def _fill_controls(
        self, actions: np.ndarray, arrivals: ArrivalBatch, closed_gates: np.ndarray
    ) -> None:
        inputs = self.rules, self._tables, self.signals, actions, arrivals, closed_gates
        outputs = self._arrival_features, self._controls
        self.device.run_kernel(stepping.fill_controls, len(actions), *inputs, *outputs)

    def _finish_step(self, exit_levels: np.ndarray) -> None:
        """Update the features and the rewards from the decoded state and the predicted outcomes."""
        rules, signals, features = self.rules, self.signals, self.features
        inputs = rules, signals, self._decoded, exit_levels
        self.device.run_kernel(stepping.fill_features, len(features), *inputs, features)
        outcome_inputs = rules, self._tables, signals, features, self._outcomes
        outputs = self.env_state, self.passed, self._rewards
        self.device.run_kernel(stepping.apply_outcomes, len(features), *outcome_inputs, *outputs)
