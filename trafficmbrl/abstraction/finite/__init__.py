"""Finite MDPs, their abstractions, and the value loss of those. See docs/finite-mdps.md."""

from trafficmbrl.abstraction.finite.bounds import (
    Similarity,
    dependent_error,
    dependent_error_chance,
    independent_error_chance,
    similarity,
)
from trafficmbrl.abstraction.finite.hierarchy import KINDS, coarsest_bisimulation, is_abstraction
from trafficmbrl.abstraction.finite.homomorphism import Homomorphism
from trafficmbrl.abstraction.finite.mdp import MDP
from trafficmbrl.abstraction.finite.metrics import bisimulation_metric, mico_distance
from trafficmbrl.abstraction.finite.partition import abstract_mdp, planning_loss
from trafficmbrl.abstraction.finite.rmax import RMax
from trafficmbrl.abstraction.finite.solving import action_values, value_iteration
from trafficmbrl.abstraction.finite.tally import Tally

__all__ = [
    "KINDS",
    "MDP",
    "Homomorphism",
    "RMax",
    "Similarity",
    "Tally",
    "abstract_mdp",
    "action_values",
    "bisimulation_metric",
    "coarsest_bisimulation",
    "dependent_error",
    "dependent_error_chance",
    "independent_error_chance",
    "is_abstraction",
    "mico_distance",
    "planning_loss",
    "similarity",
    "value_iteration",
]
