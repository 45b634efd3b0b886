"""A temporary directory in which SUMO's programs build a scenario, published once complete."""

import re
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import require_loadable
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.storage import create_directory_atomically, parse_local_path, require_new_directory

NETWORK = "network.net.xml"
DEMAND = "demand.rou.xml"
# SUMO's default is to enter standing on the rightmost lane, which would throttle the entries.
DEPARTURE = {"departLane": "best", "departSpeed": "max"}
DEPARTURE_ATTRIBUTES = " ".join(f'{name}="{value}"' for name, value in DEPARTURE.items())

# This comment has a timestamp and local paths, so it is removed to make the output reproducible.
_GENERATED_BY = re.compile(rb"<!-- generated on .*?-->\s*", re.DOTALL)


def make_element(tag: str, attributes: Mapping[str, object], *children: ET.Element) -> ET.Element:
    """Return an XML element, with each attribute's value converted to a string."""
    element = ET.Element(tag, {name: str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def make_connection(start: object, start_lane: int, end: object, end_lane: int) -> ET.Element:
    attributes = {"from": start, "to": end, "fromLane": start_lane, "toLane": end_lane}
    return make_element("connection", attributes)


@dataclass(frozen=True)
class BuildDirectory:
    """The temporary directory `path`, and the `output_directory` that it is published to."""

    path: Path
    output_directory: Path

    def write_xml(self, name: str, root_tag: str, children: Iterable[ET.Element]) -> str:
        """Write the file `name`, with `children` under `root_tag`, and return `name`."""
        root = make_element(root_tag, {}, *children)
        ET.indent(root)
        (self.path / name).write_bytes(ET.tostring(root, encoding="utf-8") + b"\n")
        return name

    def run(self, program: str, options: Mapping[str, object], source: str | Path) -> None:
        """Run a SUMO program in the directory. An error message starts with `source`."""
        run_program(program, options, self.path, source)

    def publish(
        self, files: Iterable[str], options: Mapping[str, object], end_s: int, begin_s: int = 0
    ) -> Path:
        """Copy `files` to the output directory, and return a new .sumocfg there with `options`."""
        options = {"net-file": NETWORK, "route-files": DEMAND, **options}
        options |= {"begin": begin_s, "end": end_s}
        entries = (make_element(name, {"value": value}) for name, value in options.items())
        config = self.write_xml(f"{self.output_directory.name}.sumocfg", "configuration", entries)
        require_new_directory(
            self.output_directory
        )  # another process may have created it meanwhile
        with create_directory_atomically(self.output_directory) as staging_directory:
            for name in [*files, config]:
                content = (self.path / name).read_bytes()
                (staging_directory / name).write_bytes(_GENERATED_BY.sub(b"", content))
        return self.output_directory / config


@contextmanager
def open_build_directory(out: str | Path) -> Iterator[BuildDirectory]:
    """Check that `out` is new or empty, and then yield a build directory for it."""
    require_new_directory(parse_local_path(out))
    output_directory = parse_local_path(out).resolve()
    require_loadable(output_directory)
    try:
        with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
            yield BuildDirectory(Path(directory), output_directory)
    except OSError as error:
        raise InputError(f"{error.filename or output_directory}: {error.strerror}.") from None
