"""Specifies the controllers that an evaluation compares, and the baselines' search spaces."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from trafficmbrl.control.controller import PRETRAINED, Controller
from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.policies.phase_scorer import PRETRAINED_FILE
from trafficmbrl.results.evaluation import PLAN
from trafficmbrl.settings import Settings
from trafficmbrl.storage import compute_digest, is_file, parse_local_path, parse_run_path
from trafficmbrl.sumo.jobs import validate_controller
from trafficmbrl.sumo.measuring.records import ControllerFactory

type SearchSpace = dict[str, tuple[Any, ...]]  # Tuning starts from each parameter's first value.

BASELINES: dict[str, SearchSpace] = {
    "webster": {
        "nominal_cycle_s": (60, "common", "own", 40, 90, 120),
        "headway_s": (2.0, 2.6),
        "minor_stage_s": (10, 0),
    },
    "actuated": {
        "max_green_s": (50, 25, 90),
        "max_gap_s": (3.0, 2.0, 4.5),
        "detector_s": (2, 1, 3),
    },
    "delay-based": {
        "max_green_s": (50, 25, 90),
        "range_m": (100, 50, 200),
        "min_loss_s": (1, 0.3, 3),
        "minor_stage_s": (10, 0),
    },
    "max-pressure": {
        "hold_s": (5, 10, 20),
        "range_m": (50, 25, 100, 200),
        "downstream_weight": (0.5, 0, 1),
    },
    "sotl": {
        "threshold_s": (40, 10, 150, 600),
        "tail_m": (40, 20, 70),
        "range_m": (80, 50, 150),
        "hold_s": (5, 12),
    },
    "heuristic": {"keep_bonus": (0.5, 0, 2, 6), "hold_s": (5, 10)},
}
_SHARED_SETTINGS = "rules", "signals", "sensors", "actuation"
_FACTORIES = {"max-pressure": "MaxPressure", "sotl": "SelfOrganising", "heuristic": "Heuristic"}


@dataclass(frozen=True)
class ControllerSpec:
    """A controller to evaluate, with everything needed to construct it."""

    name: str
    kind: str  # "plan", "baseline", "run" or "own" (supplied by the user as code)
    settings: Settings
    digest: str = ""  # of a run's weights
    control: ControllerFactory = field(
        default_factory=ControllerFactory
    )  # without the tuned parameters
    search_space: SearchSpace = field(default_factory=dict)
    source: Path | None = None  # the path of a run
    policy: str = ""  # see ControllerResult.policy
    inherited_settings: frozenset[str] = frozenset()  # which the first run supplied by default

    @property
    def is_run_by_sumo(self) -> bool:
        return self.kind == "baseline" and not self.control.factory


def build_controller_specs(
    runs: Sequence[str | Path],
    baselines: Sequence[str] | None,
    user_controllers: Sequence[str],
    settings: Settings | str | Path | None,
) -> list[ControllerSpec]:
    """Return the plan, the baselines, the runs and the user's controllers, in that order.

    With no `settings`, all but the runs take the first run's rules and sensors. They take its
    decision interval unless `settings` has one.
    """
    paths = [parse_run_path(run) for run in runs]
    trained = [Controller.load(path) for path in paths]
    if settings is None and trained:
        run_settings = trained[0].settings.to_dict()
        settings = Settings.from_dict({name: run_settings[name] for name in _SHARED_SETTINGS})
    common = Settings.load(settings)
    inherited: dict[str, Any] = {}
    if trained and "decision_interval_s" not in common.model_fields_set:
        inherited["decision_interval_s"] = trained[0].settings.decision_interval_s
    common = common.model_copy(update=inherited)
    used_names = {PLAN, *BASELINES}
    specs = [
        ControllerSpec(PLAN, "plan", common),
        *(_build_baseline_spec(name, common) for name in _list_baselines(baselines)),
        *(
            _build_run_spec(path, controller, used_names)
            for path, controller in zip(paths, trained, strict=True)
        ),
        *(_build_user_spec(reference, common, used_names) for reference in user_controllers),
    ]
    names = frozenset(inherited)
    return [
        spec if spec.kind == "run" else replace(spec, inherited_settings=names) for spec in specs
    ]


def count_controllers(
    runs: Sequence[object], baselines: Sequence[str] | None, controllers: Sequence[str]
) -> int:
    """Return the length of `build_controller_specs` without loading any controller."""
    return 1 + len(_list_baselines(baselines)) + len(runs) + len(controllers)


def _list_baselines(baselines: Sequence[str] | None) -> list[str]:
    names = dict.fromkeys(map(_parse_baseline_name, BASELINES if baselines is None else baselines))
    return [name for name in names if name != PLAN]


def reserve_unique_name(path: Path, name: str, used_names: set[str]) -> str:
    """Prefix `name` with the parent directories of `path` until unique; add it to `used_names`."""
    for directory in path.parents:
        if name not in used_names:
            used_names.add(name)
            return name
        name = f"{directory.name}/{name}"
    raise InputError(f"{path} is given too many times for each to get a unique name.")


def _parse_baseline_name(text: str) -> str:
    name = text.casefold().replace("_", "-")
    if name not in (PLAN, *BASELINES):
        raise InputError(
            f"There is no baseline '{text}'.{format_suggestion(name, BASELINES)} "
            f"They are: {', '.join([PLAN, *BASELINES])}."
        )
    return name


def _build_baseline_spec(name: str, settings: Settings) -> ControllerSpec:
    factory = f"trafficmbrl.control.baselines:{_FACTORIES[name]}" if name in _FACTORIES else ""
    return ControllerSpec(
        name, "baseline", settings, "", ControllerFactory(factory=factory), BASELINES[name]
    )


def _build_run_spec(path: Path, controller: Controller, used_names: set[str]) -> ControllerSpec:
    policy = _identify_policy(controller)
    path, weights = path.resolve(), controller.weights or {}
    name = reserve_unique_name(path, path.name.removesuffix(".safetensors"), used_names)
    control = ControllerFactory(weights=controller.weights, left_to_plan=controller.left_to_plan)
    digest = compute_digest(
        {key: array.tolist() for key, array in weights.items()}, control.left_to_plan
    )
    return ControllerSpec(
        name, "run", controller.settings, digest, control, source=path, policy=policy
    )


def _identify_policy(controller: Controller) -> str:
    """Return the kind of policy in a run.

    A run keeps the plan or its initial policy if training finds nothing better.
    """
    if not controller.weights:
        return PLAN
    if controller.weights.keys() != controller.policy.keys():
        return "table"
    if not any(array.any() for array in controller.policy.values() if array.ndim == 1):
        return "heuristic"  # `initialize_weights` leaves every vector at zero.
    pretrained = Controller.load(PRETRAINED_FILE).policy
    if all(np.array_equal(array, pretrained[name]) for name, array in controller.policy.items()):
        return PRETRAINED
    return "learned"


def _build_user_spec(reference: str, settings: Settings, used_names: set[str]) -> ControllerSpec:
    """Validate the controller at `reference`, which is FILE.py:NAME or MODULE:NAME."""
    control = ControllerFactory(factory=reference)
    if not control.source or not control.name.isidentifier():
        raise InputError(
            f"A controller is given as FILE.py:NAME or MODULE:NAME, not '{reference}'."
        )
    if control.file:
        path = parse_local_path(control.source).absolute()
        control = ControllerFactory(factory=f"{path}:{control.name}")
    else:
        path = _find_module_file(control.source)
    if not is_file(path):
        raise InputError(f"{path}: no such file.")
    validate_controller(control, settings, path)
    return ControllerSpec(
        reserve_unique_name(path, control.name, used_names), "own", settings, "", control
    )


def _find_module_file(module: str) -> Path:
    with suppress(ImportError, ValueError):
        if (module_spec := find_spec(module)) and module_spec.origin:
            return Path(module_spec.origin)
    raise InputError(f"There is no module '{module}' to take a controller from.")
