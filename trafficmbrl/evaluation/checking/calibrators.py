"""Removes calibrators from the input of SUMO's router, which crashes on their flows."""

import xml.etree.ElementTree as ET
from pathlib import Path
from uuid import uuid4

from trafficmbrl.scenario.xml_files import parse_xml, read_xml_bytes

_DEFINITION_TAGS = ("route", "routeDistribution", "vType", "vTypeDistribution")


def remove_calibrators(path: Path, output_directory: Path) -> tuple[Path, list[str]]:
    """Return an additional file equivalent to `path` without calibrators, and the IDs of the
    removed calibrators that insert or remove vehicles.

    If the file or one that it includes must change, a copy is written to `output_directory`.
    """
    content = read_xml_bytes(path)
    if b"<calibrator" not in content and b"<include" not in content:
        return path, []
    root = parse_xml(path)
    if root.tag in ("calibrator", "include"):
        root, child = ET.Element("additional"), root
        root.append(child)
    calibrator_ids = [item.get("id", "") for item in root.iter("calibrator") if _sets_flow(item)]
    for parent in root.findall(".//calibrator/.."):
        parent[:] = [kept for child in parent for kept in _get_router_elements(child)]
    for include in root.iter("include"):
        included_path = path.parent / include.attrib["href"]
        copy_path, included_ids = remove_calibrators(included_path, output_directory)
        include.set("href", str(copy_path))
        calibrator_ids += included_ids
    copy_path = output_directory / f"{uuid4().hex}.add.xml"
    ET.ElementTree(root).write(copy_path, "utf-8")
    return copy_path, calibrator_ids


def _sets_flow(calibrator: ET.Element) -> bool:
    """Return False for a calibrator that is known to set only speeds or vehicle types."""
    has_external_flows = "file" in calibrator.attrib or calibrator.find("include") is not None
    return has_external_flows or calibrator.find("flow[@vehsPerHour]") is not None


def _get_router_elements(element: ET.Element) -> list[ET.Element]:
    """Replace a calibrator by the routes and types that it defines, which vehicles may use."""
    if element.tag != "calibrator":
        return [element]
    return [child for child in element if child.tag in _DEFINITION_TAGS]
