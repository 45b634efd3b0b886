"""Factories for the kind of local model that `Settings.model` selects."""

from collections.abc import Sequence

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.models.influence.augmented import AugmentedSimulator, LocalModel
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.latent.simulator import LatentSimulator
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import Region


def create_model(regions: Sequence[Region], settings: Settings) -> InfluenceModel:
    """Return an unfitted model of `regions`, with no recordings."""
    return (LatentModel if settings.model == "latent" else InfluenceModel)(regions, settings)


def create_simulator(
    regions: Sequence[Region], settings: Settings, env_count: int, device: Device = CPU
) -> LocalModel:
    """Return a simulator of `env_count` environments. Call `reset_all` before stepping it."""
    simulator_class = LatentSimulator if settings.model == "latent" else AugmentedSimulator
    return simulator_class(regions, settings, env_count, device)
