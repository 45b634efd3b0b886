"""Runs each episode of an evaluation once, as a Ray task, and caches the result on disk."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trafficmbrl.backend.machine import get_version_fingerprint
from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.controller_specs import ControllerSpec
from trafficmbrl.evaluation.prepared_scenario import PreparedScenario
from trafficmbrl.evaluation.programs import apply_interval_settings, build_adaptive_programs
from trafficmbrl.evaluation.webster import build_webster_programs
from trafficmbrl.runtime.cluster import Cluster, open_cluster
from trafficmbrl.runtime.tasks import run_tasks
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.scenario.inputs import read_modification_times
from trafficmbrl.storage import compute_digest, load_arrays, save_arrays
from trafficmbrl.sumo.gridlock import Gridlock
from trafficmbrl.sumo.jobs import start_measured_episode
from trafficmbrl.sumo.measuring.records import MeasuredEpisode, MeasuredJob
from trafficmbrl.sumo.windows import Window

ResultOrError = MeasuredEpisode | str  # A string is the error message of a failed episode.
_SUMO_PACKAGES = ("libsumo", "sumolib", "sumo-data", "eclipse-sumo")


@cache
def compute_software_digest() -> str:
    """Hash all of this package's code, and the versions of SUMO and of the libraries."""
    return compute_digest(get_version_fingerprint(), [version(name) for name in _SUMO_PACKAGES])


@dataclass(frozen=True)
class EpisodeRequest:
    """The inputs of one evaluation or tuning episode."""

    scenario: PreparedScenario
    spec: ControllerSpec
    parameters: dict[str, Any]
    scale: float
    seed: int
    window: Window | None = None  # For tuning: only this window is run, for its delay.
    records_trajectories: bool = False

    @cached_property
    def key(self) -> str:
        """The cache key: a digest of the software, scenario, controller and episode parameters."""
        spec = self.spec
        controller = (
            spec.kind,
            spec.digest or spec.name,
            spec.control.factory,
            spec.settings.to_dict(),
        )
        episode = (
            self.parameters,
            float(self.scale),
            self.seed,
            self.window,
            self.records_trajectories,
        )
        return compute_digest(compute_software_digest(), self.scenario.digest, controller, episode)

    def is_cacheable(self) -> bool:
        """Return whether `key` covers all inputs of an episode that has just finished.

        A user's controller can read any file, and a scenario can be edited during an evaluation.
        """
        times = self.scenario.modification_times
        return self.spec.kind != "own" and read_modification_times(times) == times


class EpisodeRunner:
    """Runs episodes on a cluster. Failures are not cached, so a rerun retries them."""

    def __init__(
        self,
        cache_directory: Path,
        worker_count: int | None,
        address: str | None,
        on_progress: Callable[[float, str], None],
    ) -> None:
        self._cache_directory, self._worker_count, self._on_progress = (
            cache_directory,
            worker_count,
            on_progress,
        )
        self._exit_stack = ExitStack()
        self._archives: dict[tuple[str, Path | None], Any] = {}  # by scenario and controller file
        # An invalid address should fail immediately. A local Ray is started only when needed.
        self._cluster = self._exit_stack.enter_context(open_cluster(address)) if address else None

    def close(self) -> None:
        self._exit_stack.close()

    def run(self, requests: Sequence[EpisodeRequest], stage: str) -> list[ResultOrError]:
        """Return the result of each request, in order. `stage` labels the progress messages."""
        results: dict[str, ResultOrError] = {}
        distinct = {request.key: request for request in requests}
        for key in distinct:
            with suppress(InputError, KeyError, TypeError):
                results[key] = _load_episode(self._get_cache_path(key))
        pending = [request for key, request in distinct.items() if key not in results]

        def report_progress() -> None:
            status = f"{stage}: {len(results)} of {len(distinct)} episodes"
            self._on_progress(len(results) / len(distinct), status)

        if pending:
            report_progress()
            self._cache_directory.mkdir(exist_ok=True)
            self._cluster = self._cluster or self._exit_stack.enter_context(open_cluster(None))
            arguments = [
                (request, self._get_archive(request, self._cluster)) for request in pending
            ]
            for index, outcome in run_tasks(
                self._cluster, _run_episode, arguments, self._worker_count
            ):
                results[pending[index].key] = self._record_outcome(pending[index], outcome)
                report_progress()
        return [results[request.key] for request in requests]

    def _get_archive(self, request: EpisodeRequest, cluster: Cluster) -> Any:
        """Return a reference to the archived input files, or None on a local cluster."""
        scenario, controller_file = request.scenario, request.spec.control.file
        if not cluster.is_local and (scenario.name, controller_file) not in self._archives:
            extra_files = (
                [scenario.routes, controller_file] if controller_file else [scenario.routes]
            )
            self._archives[scenario.name, controller_file] = cluster.put(
                ScenarioArchive.from_config(scenario.config, extra_files)
            )
        return self._archives.get((scenario.name, controller_file))

    def _record_outcome(
        self, request: EpisodeRequest, outcome: MeasuredEpisode | Exception
    ) -> ResultOrError:
        """Cache a finished episode, or convert an exception to a one-line message."""
        if isinstance(outcome, Exception):
            return " ".join(str(outcome).split()) or type(outcome).__name__
        if request.is_cacheable():
            _save_episode(self._get_cache_path(request.key), outcome)
        return outcome

    def _get_cache_path(self, key: str) -> Path:
        return self._cache_directory / f"{key}.safetensors"


def _save_episode(path: Path, episode: MeasuredEpisode) -> None:
    metadata = asdict(replace(episode, film={}))
    del metadata["film"]
    save_arrays(path, "episode", episode.film, {"measured": metadata})


def _load_episode(path: Path) -> MeasuredEpisode:
    trajectories, metadata = load_arrays(path, "episode")
    gridlocks = [
        Gridlock(**fields | {"junctions": tuple(fields["junctions"])})
        for fields in metadata["measured"].pop("gridlocks")
    ]
    return MeasuredEpisode(**metadata["measured"], film=trajectories, gridlocks=gridlocks)


def build_job(request: EpisodeRequest) -> MeasuredJob:
    """Return the SUMO job for `request`, with generated programs if SUMO runs the baseline."""
    scenario, spec, info = request.scenario, request.spec, request.scenario.info
    control = replace(spec.control, parameters=request.parameters)
    scale = info.scale * request.scale
    if spec.is_run_by_sumo:
        retimed = replace(scenario, info=apply_interval_settings(info, spec.settings))
        if spec.name == "webster":
            programs = build_webster_programs(retimed, spec.settings, request.parameters, scale)
        else:
            kind = spec.name.replace("-", "_")
            programs = build_adaptive_programs(
                kind, retimed.info.signals, spec.settings, request.parameters
            )
        control = replace(control, programs=programs)
    return MeasuredJob(
        config=scenario.config,
        settings=spec.settings,
        control=control,
        seed=request.seed,
        duration_s=info.duration_s,
        signals=info.signals,
        regions=[] if request.window else info.regions,
        options=("--scale", str(scale)) if request.scale != 1 else (),
        additional_files=info.routing["additional-files"],
        window=request.window,
        replay_window=scenario.replay_window if request.records_trajectories else None,
        calibrator_scale=request.scale,
    )


def _run_episode(request: EpisodeRequest, archive: ScenarioArchive | None) -> MeasuredEpisode:
    if not archive:
        return start_measured_episode(build_job(request)).result()
    with archive.extract_temporarily() as map_path:
        return start_measured_episode(build_job(_remap_paths(request, map_path))).result()


def _remap_paths(request: EpisodeRequest, map_path: Callable[[str | Path], Path]) -> EpisodeRequest:
    """Return `request` with `map_path` applied to the path of every input file."""
    scenario, spec = request.scenario, request.spec
    routing = scenario.info.routing | {
        option: ",".join(str(map_path(path)) for path in paths.split(",") if path)
        for option, paths in scenario.info.routing.items()
        if option.endswith(("-file", "-files"))
    }
    info = replace(scenario.info, routing=routing)
    scenario = replace(
        scenario, config=map_path(scenario.config), routes=map_path(scenario.routes), info=info
    )
    if spec.control.file:
        spec = replace(
            spec, control=replace(spec.control, factory=str(map_path(spec.control.factory)))
        )
    return replace(request, scenario=scenario, spec=spec)
