"""Packs a scenario's files into one picklable value, for a machine that doesn't have them."""

import html
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trafficmbrl.errors import InputError, SumoError
from trafficmbrl.scenario.catalogue import expand_variables
from trafficmbrl.scenario.inputs import list_input_files
from trafficmbrl.scenario.xml_files import decompress

# A path in an attribute or an element's text, alone or in a list.
_PATH = re.compile(rb"""(?<=["',>])\s*([^"',<>\s][^"',<>\n]*)(?=["',<])""")


@dataclass(frozen=True)
class ScenarioArchive:
    """The contents of a scenario's input files, and what is needed to relocate them."""

    files: dict[Path, bytes]  # by absolute path
    directories: set[Path]  # that the files reference: SUMO requires output directories to exist
    absolute_references: dict[Path, set[bytes]]  # the absolute paths that each file contains

    @classmethod
    def from_config(cls, config: Path, extra_files: Sequence[Path] = ()) -> Self:
        """Read the inputs of `config`. `extra_files` are included with no paths rewritten."""
        inputs = {path: path.read_bytes() for path in list_input_files(config)}
        inputs[config] = _PATH.sub(_expand_path_match, inputs[config])
        directories = {path.parent for path in (*inputs, *extra_files)}
        absolute_references = {}
        for path, stored_content in inputs.items():
            content = decompress(stored_content)
            names = {name for name in set(_PATH.findall(content)) if b"/" in name}
            parents = {name: (path.parent / os.fsdecode(name)).parent for name in names}
            parents = {name: parent for name, parent in parents.items() if os.path.isdir(parent)}  # noqa: PTH112  never raises
            directories |= set(parents.values())
            absolute_references[path] = {name for name in parents if name.startswith(b"/")}
        return cls(
            inputs | {path: path.read_bytes() for path in extra_files},
            directories,
            absolute_references,
        )

    def extract(self, directory: Path) -> Callable[[str | Path], Path]:
        """Write the files under `directory`, and return the function from a path to its copy's."""
        # The root is deep enough that no `..` in the scenario's paths leaves `directory`.
        depth = max(path.parts.count("..") for path in self.directories)
        root = str(Path(directory, *"_" * depth).resolve())

        def get_copy_path(path: str | Path) -> Path:
            return Path(f"{root}{path}")

        for named_directory in self.directories:
            get_copy_path(named_directory).mkdir(parents=True, exist_ok=True)
        for path, content in self.files.items():
            get_copy_path(path).write_bytes(
                _prefix_absolute_paths(content, self.absolute_references.get(path), root)
            )
        return get_copy_path

    @contextmanager
    def extract_temporarily(self) -> Iterator[Callable[[str | Path], Path]]:
        """Extract into a temporary directory. Errors name the original paths."""
        with tempfile.TemporaryDirectory(prefix="trafficmbrl-") as directory:
            get_copy_path = self.extract(Path(directory))
            try:
                yield get_copy_path
            except (InputError, SumoError) as error:
                raise type(error)(str(error).replace(str(get_copy_path("")), "")) from None


def _expand_path_match(path: re.Match[bytes]) -> bytes:
    """Return the matched path with `~` and this process's environment variables expanded."""
    original = html.unescape(os.fsdecode(path[0]))
    expanded = expand_variables(original)
    return path[0] if expanded == original else os.fsencode(html.escape(expanded))


def _prefix_absolute_paths(content: bytes, names: set[bytes] | None, root: str) -> bytes:
    """Return `content` with `root` prepended to each of the paths `names`."""
    if not names:
        return content
    text = decompress(content)  # SUMO detects gzip by content, so the name can keep its `.gz`.
    return _PATH.sub(lambda m: os.fsencode(root) + m[1] if m[1] in names else m[0], text)
