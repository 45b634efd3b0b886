"""Runs a run's SUMO episodes as local processes, or as tasks on a cluster's nodes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.runtime.cluster import Cluster
from trafficmbrl.runtime.tasks import Task
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.sumo.jobs import Episode, EpisodeJob, start_episode
from trafficmbrl.sumo.process import SumoProcess

EpisodeHandle = SumoProcess | Task


class SumoHosts:
    """Starts episodes. Local ones need no Ray, so the first can run while Ray starts."""

    def __init__(self, configs: Sequence[Path], cluster: Cluster | None = None) -> None:
        self.configs, self._cluster = configs, cluster
        self._archives = (
            {config: cluster.put(ScenarioArchive.from_config(config)) for config in configs}
            if cluster
            else {}
        )

    def count_cores(self) -> int:
        return max(self._cluster.count_cores(), 1) if self._cluster else get_usable_core_count()

    def start(self, job: EpisodeJob) -> EpisodeHandle:
        if self._cluster:
            return Task(self._cluster, _run_archived_episode, job, self._archives[job.config])
        return start_episode(job)


def _run_archived_episode(job: EpisodeJob, archive: ScenarioArchive) -> Episode:
    with archive.extract_temporarily() as map_path:
        return start_episode(replace(job, config=map_path(job.config))).result()
