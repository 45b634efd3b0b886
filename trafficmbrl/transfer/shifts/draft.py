"""Holds a scenario in memory while shifts modify it, and writes the modified copy."""

import gzip
import os
import tempfile
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from trafficmbrl.evaluation.checking.calibrators import remove_calibrators
from trafficmbrl.evaluation.checking.demand import read_trips, run_router, write_routes
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.scenario.calibrator_flows import find_calibrator_definitions
from trafficmbrl.scenario.catalogue import (
    ADDITIONAL_OPTIONS,
    ROUTE_OPTIONS,
    list_option_files,
    read_config_options,
)
from trafficmbrl.scenario.making.build_directory import make_element, require_loadable
from trafficmbrl.scenario.xml_files import parse_xml, read_sumolib_network
from trafficmbrl.settings import Settings, merge_settings
from trafficmbrl.sumo.jobs import ScenarioInfo, start_inspection

_PRELUDE_FILE = "shift-first.add.xml"
_TYPES_FILE = "shift-types.add.xml"
_VEHICLES_FILE = "shift.rou.xml"


class Draft:
    """A scenario's pending changes to files, SUMO options and controller settings."""

    def __init__(self, config: Path) -> None:
        self.config = config
        self.overrides: dict[str, Any] = {}
        self.options: dict[str, object] = {}  # SUMO options
        self.prelude = ET.Element("additional")  # loaded before the scenario's own files
        self.added_vehicles: list[ET.Element] = []
        self._documents: dict[Path, ET.Element] = {}

    @cached_property
    def info(self) -> ScenarioInfo:
        return start_inspection(self.config, Settings(), must_be_trainable=False).result()

    @cached_property
    def network(self) -> Any:
        return read_sumolib_network(Path(self.info.routing["net-file"]), withFoes=False)

    @property
    def end_s(self) -> float:
        return self.info.begin_s + self.info.duration_s

    def override_settings(self, **entries: Any) -> None:
        self.overrides = merge_settings(self.overrides, entries)

    def get_documents(self) -> list[ET.Element]:
        """Return the roots of the additional, route and included files, to be changed in place."""
        if not self._documents:
            _ = self.info  # loading the scenario makes SUMO report errors in these files
            paths = list_option_files(self.config, ADDITIONAL_OPTIONS + ROUTE_OPTIONS)
            for path in paths:
                root = self._documents[_normalize_path(path)] = parse_xml(path)
                for include in root.iter("include"):
                    included_path = _normalize_path(path.parent / include.attrib["href"])
                    include.set("href", os.path.relpath(included_path, path.parent))
                    if included_path not in paths:
                        paths.append(included_path)
        return [self.prelude, *self._documents.values()]

    def get_calibrator_definitions(self) -> list[ET.Element]:
        """Return the elements whose children are calibrators' flows, to be changed in place."""
        if not self._has_flow_calibrators:
            return []
        self.get_documents()
        return find_calibrator_definitions(self._documents)

    @cached_property
    def _has_flow_calibrators(self) -> bool:
        with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
            paths = list_option_files(self.config, ADDITIONAL_OPTIONS)
            return any(remove_calibrators(path, Path(directory))[1] for path in paths)

    def count_vehicles_by_edge(self) -> Counter[str]:
        """Return how many vehicles use each edge, with those that calibrators insert."""
        if not self._has_flow_calibrators:
            return Counter(
                edge for vehicle in self.get_vehicles() for edge in get_route_edges(vehicle)
            )
        with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
            write_routes(self.config, self.info, routes := Path(directory) / "routes.xml")
            return Counter(edge for _, edges in read_trips(routes, 0) for edge in edges)

    def get_vehicles(self) -> list[ET.Element]:
        """Return the unscheduled vehicles, each with its route. Flows are sampled only once."""
        return [
            vehicle
            for vehicle in self._routed_vehicles + self.added_vehicles
            if _is_unscheduled(vehicle)
        ]

    def replace_vehicles(self, vehicles: list[ET.Element]) -> None:
        """Replace the vehicles that `get_vehicles` returns with `vehicles`."""
        names = {vehicle.attrib["id"] for vehicle in self.get_vehicles()}
        removed_keys = {(tag, name) for name in names for tag in ("vehicle", "trip")}
        removed_keys |= {("flow", name.rpartition(".")[0]) for name in names}
        for parent in [part for root in self.get_documents() for part in root.iter()]:
            parent[:] = [
                child for child in parent if (child.tag, child.get("id")) not in removed_keys
            ]
        self._routed_vehicles.clear()
        self.added_vehicles = [
            vehicle for vehicle in self.added_vehicles if not _is_unscheduled(vehicle)
        ] + vehicles

    @cached_property
    def _routed_vehicles(self) -> list[ET.Element]:
        with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
            # A calibrator would insert its vehicles again, beside their recorded copies.
            write = run_router if self._has_flow_calibrators else write_routes
            write(self.config, self.info, routes := Path(directory) / "routes.xml")
            return ET.parse(routes).getroot().findall("vehicle[route]")

    def write(self, output_directory: Path) -> Path:
        """Write the copy and return its .sumocfg, or return the source's if no file has changed."""
        if not (self._documents or self.options or self.added_vehicles):
            return self.config
        require_loadable(output_directory)
        archive = ScenarioArchive.from_config(self.config)
        changed = dict(self._serialize_changed_files())
        directories = {_normalize_path(path) for path in archive.directories}
        common_root = os.path.commonpath({_normalize_path(path).parent for path in archive.files})
        for directory in directories:
            if directory.is_relative_to(common_root):
                (output_directory / directory.relative_to(common_root)).mkdir(
                    parents=True, exist_ok=True
                )
        for path, content in (archive.files | changed).items():
            (output_directory / _normalize_path(path).relative_to(common_root)).write_bytes(content)
        return output_directory / self.config.relative_to(common_root)

    def _serialize_changed_files(self) -> Iterator[tuple[Path, bytes]]:
        directory = self.config.parent
        additional, routes = (
            list_option_files(self.config, names) for names in (ADDITIONAL_OPTIONS, ROUTE_OPTIONS)
        )
        new_documents = {}
        if len(self.prelude):
            prelude_path = _find_unused_path(directory / _PRELUDE_FILE)
            new_documents[prelude_path] = self.prelude
            additional.insert(0, prelude_path)
        if self.added_vehicles:
            by_time = sorted(
                self.added_vehicles, key=lambda vehicle: float(vehicle.attrib["depart"])
            )
            types_path = _find_unused_path(directory / _TYPES_FILE)
            vehicles_path = _find_unused_path(directory / _VEHICLES_FILE)
            new_documents[types_path] = make_element(
                "additional", {}, *self._pop_vehicle_types(routes)
            )
            new_documents[vehicles_path] = make_element("routes", {}, *by_time)
            additional.append(types_path)
            routes.append(vehicles_path)
        file_lists = {"additional-files": additional, "route-files": routes}
        options = self.options | {
            # SUMO decodes percent escapes in the paths of a .sumocfg.
            name: ",".join(os.path.relpath(path, directory).replace("%", "%25") for path in paths)
            for name, paths in file_lists.items()
            if paths
        }
        dropped = {*ADDITIONAL_OPTIONS, *ROUTE_OPTIONS, *options}
        kept = {name: text for name, text in read_config_options(self.config).items() if text}
        options = {name: text for name, text in kept.items() if name not in dropped} | options
        entries = (make_element(name, {"value": value}) for name, value in options.items())
        new_documents[self.config] = make_element("configuration", {}, *entries)
        for path, root in (self._documents | new_documents).items():
            content = ET.tostring(root, encoding="utf-8")
            yield path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content

    def _pop_vehicle_types(self, routes: list[Path]) -> Iterator[ET.Element]:
        """Remove and yield the vehicle types in the `routes` files.

        SUMO reads route files incrementally, so a type in one may load too late for another.
        """
        self.get_documents()
        for root in (self._documents[_normalize_path(path)] for path in routes):
            yield from (child for child in root if child.tag.startswith("vType"))
            root[:] = [child for child in root if not child.tag.startswith("vType")]


def get_route_edges(vehicle: ET.Element) -> list[str]:
    return vehicle.findall("route")[0].attrib["edges"].split()


def _is_unscheduled(vehicle: ET.Element) -> bool:
    is_timed = vehicle.get("line") or vehicle.find(".//stop") is not None
    return vehicle.attrib["depart"][0].isdigit() and not is_timed


def _normalize_path(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _find_unused_path(path: Path) -> Path:
    """Return `path`, with a prefix if it exists, as it does when a copy is shifted again."""
    return _find_unused_path(path.with_name(f"more-{path.name}")) if path.exists() else path
