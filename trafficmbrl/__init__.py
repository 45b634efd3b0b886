"""Safe traffic-signal controllers for SUMO scenarios, trained in local simulators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from trafficmbrl.control.controller import Controller as Controller
    from trafficmbrl.control.safe import SafeController as SafeController
    from trafficmbrl.deployment.export import export as export
    from trafficmbrl.deployment.watch import watch as watch
    from trafficmbrl.envs.measures import Observation as Observation
    from trafficmbrl.envs.parallel import parallel_env as parallel_env
    from trafficmbrl.envs.vector import vector_env as vector_env
    from trafficmbrl.errors import InputError as InputError
    from trafficmbrl.errors import SumoError as SumoError
    from trafficmbrl.errors import TrainingError as TrainingError
    from trafficmbrl.evaluation.checking.check import check as check
    from trafficmbrl.evaluation.evaluate import evaluate as evaluate
    from trafficmbrl.evaluation.fidelity import fidelity as fidelity
    from trafficmbrl.planning.planner import Planner as Planner
    from trafficmbrl.planning.tabulation.abstract import abstract as abstract
    from trafficmbrl.runtime.session import local_ray as local_ray
    from trafficmbrl.settings import Settings as Settings
    from trafficmbrl.training.train import train as train
    from trafficmbrl.transfer.adaptation.adapt import adapt as adapt
    from trafficmbrl.transfer.gap import measure_gap as measure_gap
    from trafficmbrl.transfer.logs.writing import write_logs as write_logs

# Each module is imported on first use of its name: torch, Numba and Ray take seconds to load.
_MODULE_BY_NAME = {
    "Controller": "control.controller",
    "InputError": "errors",
    "Observation": "envs.measures",
    "Planner": "planning.planner",
    "SafeController": "control.safe",
    "Settings": "settings",
    "SumoError": "errors",
    "TrainingError": "errors",
    "abstract": "planning.tabulation.abstract",
    "adapt": "transfer.adaptation.adapt",
    "check": "evaluation.checking.check",
    "evaluate": "evaluation.evaluate",
    "export": "deployment.export",
    "fidelity": "evaluation.fidelity",
    "local_ray": "runtime.session",
    "measure_gap": "transfer.gap",
    "parallel_env": "envs.parallel",
    "train": "training.train",
    "vector_env": "envs.vector",
    "watch": "deployment.watch",
    "write_logs": "transfer.logs.writing",
}
__all__ = list(_MODULE_BY_NAME)

gymnasium.register("trafficmbrl/Signal-v0", "trafficmbrl.envs.single:SignalEnv")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
