"""Tunes each baseline's parameters on a seed that no evaluation reports."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from trafficmbrl.evaluation.controller_specs import ControllerSpec
from trafficmbrl.evaluation.episodes import EpisodeRequest, EpisodeRunner, ResultOrError
from trafficmbrl.evaluation.prepared_scenario import PreparedScenario
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED
from trafficmbrl.sumo.measuring.audit import STARVED
from trafficmbrl.sumo.windows import WindowResult, choose_windows, covers_scenario, estimate_delay_s

_SIGNAL_SECONDS = 120_000  # budget per candidate; a larger scenario is sampled in windows
_MIN_DURATION_S = 900
_ROUND_COUNT = 2

type Parameters = dict[str, Any]
type TuningTask = tuple[PreparedScenario, ControllerSpec, float]  # The float is the demand scale.


def tune_baselines(tasks: Sequence[TuningTask], runner: EpisodeRunner) -> list[Parameters]:
    """Return the best parameters for each task.

    Round 1 varies one parameter at a time from the initial values. Round 2 combines the best value
    of each parameter.
    """
    searches = [_ParameterSearch(scenario, spec, scale) for scenario, spec, scale in tasks]
    for round_index in range(_ROUND_COUNT):
        trials = [
            (search, p)
            for search in searches
            for p in search.propose_candidates(is_first_round=round_index == 0)
        ]
        requests = [request for search, p in trials for request in search.list_requests(p)]
        results = iter(
            runner.run(requests, f"tuning baselines, round {round_index + 1} of {_ROUND_COUNT}")
        )
        for search, parameters in trials:
            search.record(parameters, list(islice(results, len(search.windows))))
    return [search.get_best() for search in searches]


class _ParameterSearch:
    """The state of the search for one baseline, on one scenario at one demand scale."""

    def __init__(self, scenario: PreparedScenario, spec: ControllerSpec, scale: float) -> None:
        info, self._search_space = scenario.info, spec.search_space
        budget_s = max(_SIGNAL_SECONDS // max(len(info.regions), 1), _MIN_DURATION_S)
        self.windows = choose_windows(info, budget_s)
        self._scenario, self._spec, self._scale = scenario, spec, scale
        self._initial = {name: values[0] for name, values in self._search_space.items()}
        self._trials: list[tuple[tuple[int, float], Parameters]] = []

    def propose_candidates(self, is_first_round: bool) -> list[Parameters]:
        """Return the parameter sets to evaluate in the next round."""
        if not self._search_space:
            return []
        if is_first_round:
            return [
                self._initial,
                *(p for name in self._search_space for p in self._vary_parameter(name)[1:]),
            ]
        combined = {
            name: min(self._vary_parameter(name), key=self._get_rank)[name]
            for name in self._search_space
        }
        return [] if any(combined == p for _, p in self._trials) else [combined]

    def list_requests(self, parameters: Parameters) -> list[EpisodeRequest]:
        """Return one episode for each of `windows`."""
        return [
            EpisodeRequest(
                self._scenario, self._spec, parameters, self._scale, FIRST_SUMO_SEED, window
            )
            for window in self.windows
        ]

    def record(self, parameters: Parameters, results: Sequence[ResultOrError]) -> None:
        """Rank `parameters` by delay. Those that exceed `max_wait_s` win only if all do."""
        episodes = [result for result in results if not isinstance(result, str)]
        if len(episodes) < len(results):
            self._trials.append(((2, 0), parameters))
            return
        if covers_scenario(self.windows):
            delay_s = episodes[0].measures["delay_s"] or 0
        else:
            window_results = [WindowResult(**episode.window_result) for episode in episodes]
            delay_s = estimate_delay_s(self.windows, window_results)
        exceeds_max_wait = any(STARVED in episode.violations for episode in episodes)
        self._trials.append(((int(exceeds_max_wait), delay_s), parameters))

    def get_best(self) -> Parameters:
        return min(self._trials, key=lambda row: row[0])[1] if self._trials else {}

    def _vary_parameter(self, name: str) -> list[Parameters]:
        return [self._initial | {name: value} for value in self._search_space[name]]

    def _get_rank(self, parameters: Parameters) -> tuple[int, float]:
        return next(rank for rank, candidate in self._trials if candidate == parameters)
