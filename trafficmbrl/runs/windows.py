"""Stores in a run's manifest the windows on which it recorded and validated each scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from trafficmbrl.runs.files import list_manifest_scenarios
from trafficmbrl.sumo.windows import Window

_WINDOWS = TypeAdapter(tuple[Window, ...])


def dump_windows(
    manifest: Mapping[str, Any], windows: Sequence[Sequence[Window]]
) -> dict[str, Any]:
    """Return the manifest's "windows" entry.

    Its keys are scenario digests, since an adapted run copies it but has another scenario.
    """
    return {
        digest: [asdict(window) for window in scenario_windows]
        for (_, digest), scenario_windows in zip(
            list_manifest_scenarios(manifest), windows, strict=True
        )
    }


def load_windows(manifest: Mapping[str, Any]) -> list[tuple[Window, ...]]:
    """Return `EpisodeJob.windows` for each scenario. They are empty where none are stored."""
    stored = manifest.get("windows", {})
    return [
        _WINDOWS.validate_python(stored.get(digest, ()))
        for _, digest in list_manifest_scenarios(manifest)
    ]
