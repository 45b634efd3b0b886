"""Finds and scales the flows that calibrators enforce, which SUMO's `scale` doesn't change."""

import os
import xml.etree.ElementTree as ET
from pathlib import Path

from trafficmbrl.scenario.inputs import list_input_files
from trafficmbrl.scenario.xml_files import parse_xml, read_xml_bytes


def find_calibrator_definitions(documents: dict[Path, ET.Element]) -> list[ET.Element]:
    """Return the elements whose children are calibrators' flows, to be changed in place.

    `documents` maps normalised paths to root elements. Files that calibrators name are added.
    """
    definitions = []
    for path, root in list(documents.items()):
        for calibrator in root.iter("calibrator"):
            names = [calibrator.get("file"), *(i.get("href") for i in calibrator.iter("include"))]
            for flow_path in (_normalise_path(path.parent / name) for name in names if name):
                flow_root = documents.setdefault(flow_path, parse_xml(flow_path))
                definitions += flow_root.findall(".//flow/..")
            definitions.append(calibrator)
    return list(dict.fromkeys(definitions))


def scale_flow(flow: ET.Element, factor: float) -> None:
    """Multiply the `vehsPerHour` of a calibrator's `flow` by `factor`."""
    flow.set("vehsPerHour", f"{float(flow.attrib['vehsPerHour']) * factor:g}")


def scale_calibrator_files(config: Path, factor: float) -> dict[Path, bytes]:
    """Return the new content of the files that define calibrators, with flows times `factor`."""
    if factor == 1:
        return {}
    paths = list_input_files(config)
    documents = {
        _normalise_path(path): parse_xml(path)
        for path in paths
        if b"<calibrator" in read_xml_bytes(path)
    }
    for definition in find_calibrator_definitions(documents):
        for flow in definition.findall("flow[@vehsPerHour]"):
            scale_flow(flow, factor)
    return {
        path: ET.tostring(root, encoding="utf-8")
        for path in paths
        if (root := documents.get(_normalise_path(path))) is not None
    }


def _normalise_path(path: Path) -> Path:
    return Path(os.path.normpath(path))
