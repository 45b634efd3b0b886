"""Measures each environment's rate of time loss, as a recording measures it in SUMO."""

import numpy as np

from trafficmbrl.backend.jit import compiled
from trafficmbrl.models.physics.observation import is_observable
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.state import DemandTables, Geometry, SimState
from trafficmbrl.models.physics.step import get_env_view
from trafficmbrl.models.physics.vehicle_store import get_handle
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.reward import compute_time_loss
from trafficmbrl.signals.timing import SignalState


def compute_time_loss_rates(simulator: LocalSimulator) -> np.ndarray:
    """Return [num_envs] time loss in s/s, from the upstream stop lines to the junction's exit."""
    rates = np.zeros(len(simulator.features), np.float32)
    _sum_time_loss(simulator.geometry, simulator.demand, simulator.signals, simulator.state, rates)
    return rates


@compiled
def _sum_time_loss(
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    rates: np.ndarray,
) -> None:
    for env_index in range(len(rates)):
        view = get_env_view(geometry, demand, signals, state, env_index)
        for number in range(1, state.envs[env_index].vehicle_count + 1):
            vehicle = view.vehicles[get_handle(number)]
            if is_observable(vehicle) and vehicle.gate == NONE:
                rates[env_index] += compute_time_loss(vehicle.speed, vehicle.free_speed)
