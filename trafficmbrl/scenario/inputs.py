"""Lists every file that SUMO reads for a scenario, and hashes them for use in cache keys."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import (
    expand_variables,
    list_main_input_files,
    list_option_files,
    read_config_options,
)
from trafficmbrl.scenario.xml_files import scan_xml
from trafficmbrl.storage import compute_digest

# Each line has one of SUMO's options and its synonyms. `list_main_input_files` covers the
# network, route and additional files.
_OTHER_INPUT_OPTIONS = (
    *("weight-files", "weights", "w"),
    "load-state",
    "astar.all-distances",
    "astar.landmark-distances",
    *("device.fcd-replay.files", "device.fcd-replay.file"),
    "device.ssm.filter-edges.input-file",
    "fcd-output.filter-edges.input-file",
    *("alternative-net-file", "N"),
    *("edgedata-files", "data-files", "m"),
    *("gui-settings-file", "g"),
    "selection-file",
)
_EMISSION_MODEL_SUFFIXES = {".veh", ".csv", ".det", ".vma", ".tno"}  # under `phemlight-path`
# The attribute that names an input, by element. On every other element, `file` names an output.
_INPUT_ATTRIBUTES = {
    "include": "href",
    "variableSpeedSign": "file",
    "rerouter": "file",
    "calibrator": "file",
    "edgeData": "edgesFile",
    "laneData": "edgesFile",
}


def list_input_files(config: Path) -> list[Path]:
    """Return `config` and every existing file that it names as an input, directly or indirectly.

    Symbolic links stay unresolved, because SUMO resolves a relative path against the link.
    """
    paths = list_main_input_files(config, _OTHER_INPUT_OPTIONS)
    scanned = {config.parent.resolve() / config.name}
    for path in paths:
        if (canonical_path := path.parent.resolve() / path.name) not in scanned:
            scanned.add(canonical_path)
            paths += _find_referenced_files(path)
    paths += _list_emission_models(config)
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def compute_inputs_digest(config: Path) -> str:
    """Hash the contents of all input files, and the environment variables that options use."""
    options = {name: expand_variables(value) for name, value in read_config_options(config).items()}
    return compute_digest(options, [_hash_file(path) for path in list_input_files(config)])


def read_modification_times(paths: Iterable[Path]) -> dict[Path, int]:
    """Return the modification time in nanoseconds of each path that exists."""
    return {path: path.stat().st_mtime_ns for path in paths if path.exists()}


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_referenced_files(path: Path) -> list[Path]:
    """Return the inputs that the XML file at `path` names. SUMO reports an unreadable file."""
    names: list[str] = []

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        if tag in _INPUT_ATTRIBUTES:
            names.append(attributes.get(_INPUT_ATTRIBUTES[tag], ""))

    with suppress(InputError):
        if path.is_file():
            scan_xml(path, handle_element)
    return [path.parent / name for name in names if name]


def _list_emission_models(config: Path) -> Iterator[Path]:
    for directory in list_option_files(config, ["phemlight-path"]):
        yield from sorted(p for p in directory.rglob("*") if p.suffix in _EMISSION_MODEL_SUFFIXES)
