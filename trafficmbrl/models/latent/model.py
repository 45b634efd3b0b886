"""A scenario's recordings, with the predictors and the latent model that are fitted to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from trafficmbrl.models.influence.augmented import ShardModelParams
from trafficmbrl.models.influence.model import RECORDING_CAPACITY, InfluenceModel
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.models.latent.controls import (
    CONTROL_SIZE,
    LINK_TYPES,
    OBSERVED_COLUMNS,
    RegionTopology,
)
from trafficmbrl.models.latent.dataset import SequenceDataset
from trafficmbrl.models.latent.losses import OBJECTIVES
from trafficmbrl.models.latent.network import LatentNetwork, NetworkSizes
from trafficmbrl.models.latent.trainer import SequenceBatch, fit_network
from trafficmbrl.models.recording import OUTCOME_NAMES
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays

EVALUATION_MOVEMENT_COUNT = 8192
_BATCH_MOVEMENT_COUNT, _UNROLL_STEPS = 512, 7
_FRAME_CAPACITY, _MAX_RECORDING_CAPACITY = 6_000_000, 15
_INITIAL_STATES_PER_SHARD = 8192
_MIN_INITIAL_STATES_PER_REGION = 128


class LatentModel(InfluenceModel):
    """An `InfluenceModel` that also learns the dynamics inside the regions."""

    def __init__(self, regions: Sequence[Region], settings: Settings) -> None:
        super().__init__(regions, settings)
        self.topology = RegionTopology(regions, settings)
        self._datasets: dict[int, SequenceDataset] = {}  # by the recording's sequence number

    def get_datasets(self) -> list[SequenceDataset]:
        """Return the cached dataset of each current recording, oldest first."""
        first_index = self.recording_count - len(self.recordings)
        self._datasets = {
            index: self._datasets.get(index) or SequenceDataset(recording, self.topology)
            for index, recording in enumerate(self.recordings, first_index)
        }
        return list(self._datasets.values())

    @use_single_thread()
    def fit_dynamics(
        self,
        progress: Iterator[float],
        rng: np.random.Generator,
        poll: Callable[[], None] = lambda: None,
    ) -> None:
        """Warm-start and train the network, with one update for each value of `progress`.

        `poll` is called before each update.
        """
        latent_settings, seed = self.settings.latent, int(rng.integers(2**62))
        region_count, movement_count, _ = self.topology.features.shape
        sizes = NetworkSizes(
            observation_size=len(OBSERVED_COLUMNS),
            control_size=CONTROL_SIZE,
            outcome_size=len(OUTCOME_NAMES),
            link_type_count=len(LINK_TYPES),
            region_count=region_count,
            movement_count=movement_count,
            latent_size=latent_settings.size,
            ensemble_size=latent_settings.ensemble,
        )
        network = (
            LatentNetwork.from_arrays(self.network) if self.network else LatentNetwork(sizes, seed)
        )
        datasets = self.get_datasets()
        weights = np.arange(len(datasets)) + len(datasets) / 2  # newer recordings weigh more

        def sample_batch() -> SequenceBatch:
            poll()
            dataset = datasets[rng.choice(len(weights), p=weights / weights.sum())]
            return dataset.sample_batch(_BATCH_MOVEMENT_COUNT, _UNROLL_STEPS, rng, held_out=False)

        fit_network(network, sample_batch, OBJECTIVES[latent_settings.loss], progress, seed)
        self.network = network.to_arrays()

    def sample_held_out_batch(self, length: int, rng: np.random.Generator) -> SequenceBatch:
        """Return held-out sequences of up to `length` steps from the newest recording."""
        dataset = self.get_datasets()[-1]
        return dataset.sample_batch(EVALUATION_MOVEMENT_COUNT, length, rng, held_out=True)

    def get_recording_capacity(self) -> int:
        frame_count = self.recordings[-1].history.size * self.topology.features.shape[1]
        return min(max(_FRAME_CAPACITY // frame_count, RECORDING_CAPACITY), _MAX_RECORDING_CAPACITY)

    def build_shard_params(self, shards: Sequence[Sequence[int]]) -> list[ShardModelParams]:
        """Return each shard's parameters, including its network weights and initial states."""
        shard_params = []
        for shard, params in zip(shards, super().build_shard_params(shards), strict=True):
            regions = [self.regions[index] for index in shard]
            movement_count = max(len(region.movements) for region in regions)
            states = self._select_initial_states(np.array(shard))
            states |= {name: states[name][:, :, :movement_count] for name in ("features", "exits")}
            states["gates"] = states["gates"][:, :, : params.gates.series_indices.shape[2]]
            embeddings = self.network["places"][list(shard), :movement_count]
            network = self.network | {"places": embeddings}
            shard_params.append(replace(params, network=network, initial_states=states))
        return shard_params

    def _select_initial_states(self, regions: np.ndarray) -> Arrays:
        """Return recorded states [regions, K, ...] in time order, interleaving the recordings."""
        datasets = self.get_datasets()
        first_step, period_count, period_steps = self._compute_periods()
        per_region = max(_INITIAL_STATES_PER_SHARD // len(regions), _MIN_INITIAL_STATES_PER_REGION)
        per_dataset = per_region // len(datasets) + 1
        state_count = per_dataset * len(datasets)
        times = (np.arange(state_count) + 0.5) / state_count
        steps = (first_step + times * period_count * period_steps).astype(int)
        states = [
            dataset.get_states(dataset_steps, regions[:, None])
            for dataset, dataset_steps in zip(
                datasets, steps.reshape(per_dataset, -1).T, strict=True
            )
        ]
        stacked = {
            name: np.stack([state[name] for state in states], 2, dtype=array.dtype)
            for name, array in states[0].items()
        }
        return {
            name: array.reshape(len(regions), -1, *array.shape[3:])
            for name, array in stacked.items()
        }
