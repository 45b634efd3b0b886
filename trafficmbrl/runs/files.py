"""The files of a run that can be read without its local models, and so without torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import compute_scenario_digest, find_scenario
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import (
    is_file,
    load_json,
    read_bytes_atomically,
    save_json,
    wrap_storage_errors,
)

MANIFEST, REGIONS, PREDICTOR, LOG = "run.json", "regions.json", "predictor.safetensors", "log.jsonl"
_REGION_LIST = TypeAdapter(list[Region])


def save_regions(directory: Path, regions: Sequence[Region]) -> None:
    save_json(
        directory / REGIONS, {"regions": _REGION_LIST.dump_python(list(regions), mode="json")}
    )


def load_regions(directory: Path) -> list[Region]:
    try:
        return _REGION_LIST.validate_python(load_json(directory / REGIONS).get("regions"))
    except ValidationError as error:
        raise InputError(f"{directory / REGIONS} is damaged: {error.errors()[0]['msg']}.") from None


def list_manifest_scenarios(manifest: Mapping[str, Any]) -> list[list[str]]:
    """Return `[path, digest]` for each scenario in `manifest`."""
    first = [str(manifest.get("scenario")), str(manifest.get("scenario_digest"))]
    return [first, *manifest.get("more_scenarios", [])]


def find_run_scenarios(directory: Path, moved_to: str | Path | None = None) -> list[Path]:
    """Return the configs of the scenarios that the run in `directory` was trained on.

    `moved_to` is the new path of a scenario that has moved. Raise `InputError` if a scenario is
    missing or its files have changed.
    """
    if not is_file(directory / MANIFEST):
        raise InputError(f"{directory} is not a run folder: it holds no {MANIFEST}.")
    entries, configs = list_manifest_scenarios(load_json(directory / MANIFEST)), []
    moved_config = find_scenario(moved_to) if moved_to else None
    for path, digest in entries:
        is_moved = moved_config and (
            len(entries) == 1 or compute_scenario_digest(moved_config) == digest
        )
        if not is_moved and not is_file(Path(path)):
            raise InputError(
                f"The scenario of {directory} has moved: {path} is gone. Give its path with "
                "--scenario."
            )
        configs.append(moved_config if moved_config and is_moved else find_scenario(path))
        if compute_scenario_digest(configs[-1]) != digest:
            raise InputError(
                f"{configs[-1]} has changed since {directory} was trained, or is another scenario."
            )
    return configs


def read_log(directory: Path) -> list[dict[str, Any]]:
    """Return the log's events, omitting a partial last line that a killed run has left."""
    with wrap_storage_errors(directory / LOG, "read"):
        return [
            json.loads(line) for line in read_bytes_atomically(directory / LOG).split(b"\n")[:-1]
        ]
