"""Resolves a scenario's name or path to a `.sumocfg`, and lists the files that it references."""

import hashlib
import html
import os
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.xml_files import convert_to_utf8, read_xml_bytes
from trafficmbrl.storage import is_file, parse_local_path

MAX_CONFIG_BYTES = 2**20
MAX_INPUT_BYTES = 2**30
_NETWORK_OPTIONS = ("net-file", "net", "n")
ROUTE_OPTIONS = ("route-files", "routes", "r")
ADDITIONAL_OPTIONS = ("additional-files", "additional", "a")
_INPUT_OPTIONS = (*_NETWORK_OPTIONS, *ROUTE_OPTIONS, *ADDITIONAL_OPTIONS)
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
# In a path, SUMO takes these for a percent escape, a socket address and an environment variable.
_RESERVED_CHARACTERS = re.compile(r"[%:$]")
DIRECTORY_ALIAS = "trafficmbrl-scenario"
_HOME = re.compile(r"(?<![^,])~")
# The excluded variables are expanded by the SUMO process itself.
_VARIABLE = re.compile(r"\$\{(?!(?:LOCALTIME|UTC|PID|SUMO_HOME|SUMO_LOGO)\})([^${}]+)\}")


def find_catalogue_scenarios() -> dict[str, Path]:
    """Return the RESCO configurations in sumo-rl, by name. Their licences forbid copying them."""
    directory = Path(str(distribution("sumo-rl").locate_file("sumo_rl/nets/RESCO")))
    return {config.stem: config for config in sorted(directory.glob("*/*.sumocfg"))}


def find_scenario(scenario: str | Path) -> Path:
    """Return the validated `.sumocfg` for a path or a catalogue name, or raise an InputError."""
    path = parse_local_path(scenario)
    if is_file(path):
        _validate_config_file(path)
        # If the file is a link, SUMO looks for its inputs beside the link.
        _validate_input_files(config := path.parent.resolve() / path.name)
        return config
    catalogue = find_catalogue_scenarios()
    if str(scenario).casefold() in catalogue:
        return catalogue[str(scenario).casefold()]
    if path.is_dir():
        configs = sorted(path.glob("*.sumocfg"))
        hint = f" Did you mean {configs[0]}?" if configs else ""
        raise InputError(f"{path} is a folder, not a .sumocfg file.{hint}")
    if path.suffix or len(path.parts) > 1:
        siblings = (str(config) for config in path.parent.glob("*.sumocfg"))
        raise InputError(f"{path}: no such file.{format_suggestion(str(path), siblings)}")
    raise InputError(
        f"Unknown scenario '{scenario}'.{format_suggestion(str(scenario), catalogue)} "
        f"Give a .sumocfg file or one of: {', '.join(catalogue)}."
    )


def _validate_config_file(path: Path) -> None:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is not a SUMO configuration: those are under 1 MiB.")
    if not any(map(read_config_options(path).get, _NETWORK_OPTIONS)):
        raise InputError(f"{path} is not a SUMO configuration: it names no net-file.")


def _validate_input_files(config: Path) -> None:
    for file in list_option_files(config, _INPUT_OPTIONS):
        require_loadable(file.parent)
        if file.is_file() and file.stat().st_size > MAX_INPUT_BYTES:
            raise InputError(f"{file} is over the limit of 1 GiB for an input file.")
    _require_acyclic_includes(list_option_files(config, (*ROUTE_OPTIONS, *ADDITIONAL_OPTIONS)))


def require_loadable(path: Path) -> None:
    """Raise an InputError if `path` contains a comma, SUMO's separator in lists of files."""
    if "," in str(path):
        raise InputError(f"{path}: SUMO can't load files whose path holds a comma.")


def make_loadable_path(config: Path, output_directory: Path) -> Path:
    """Return a path by which SUMO can load `config`, whatever the name of its directory.

    SUMO joins that directory to each file option before it decodes percent escapes, so the name
    can't be escaped. Such a directory is reached through a symbolic link in `output_directory`.
    """
    if not _RESERVED_CHARACTERS.search(str(config.parent)):
        return config
    alias = output_directory / DIRECTORY_ALIAS
    alias.unlink(missing_ok=True)
    alias.symlink_to(config.parent.absolute())
    return alias / config.name


def _require_acyclic_includes(files: list[Path]) -> None:
    """Raise an InputError on an `<include>` cycle, which SUMO follows until memory runs out."""
    graph: TopologicalSorter[Path] = TopologicalSorter()
    paths = list(files)
    for path in paths:
        with suppress(InputError):  # SUMO reports a missing file.
            content = _COMMENT.sub(b"", read_xml_bytes(path))
            included = [file.resolve() for file in find_files_in_tags(["include"], path, content)]
            graph.add(path.resolve(), *included)
            paths += sorted(set(included) - set(paths))
    try:
        graph.prepare()
    except CycleError as error:
        first, *others, _ = error.args[1]
        through = f", through {others[-1]}" if others else ""
        raise InputError(f"{first} includes itself{through}.") from None


def read_config_options(config: Path) -> dict[str, str]:
    """Return the value of each option in a `.sumocfg`, by name."""
    try:
        elements = ET.fromstring(convert_to_utf8(config.read_bytes())).iter()
    except OSError as error:
        raise InputError(f"{config}: {error.strerror}.") from None
    except (ET.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{config} is not a SUMO configuration: {error}.") from None
    return {e.tag: e.get("value") or e.get("v") or (e.text or "").strip() for e in elements}


def list_main_input_files(config: Path, extra_options: Sequence[str] = ()) -> list[Path]:
    """Return `config`, its network, route and additional files, and those of `extra_options`."""
    return [config, *list_option_files(config, (*_INPUT_OPTIONS, *extra_options))]


def list_option_files(config: Path, names: Sequence[str]) -> list[Path]:
    """Return the files that the options `names` of `config` list."""
    options = read_config_options(config)
    entries = ",".join(expand_variables(options.get(name, "")) for name in names).split(",")
    return [config.parent / unquote(name.strip()) for name in entries if name.strip()]


def expand_variables(value: str) -> str:
    """Expand `~` and `${NAME}` in an option's value from the environment, as SUMO does."""
    value = _HOME.sub("${HOME}", value)
    return _VARIABLE.sub(lambda name: os.environ.get(name[1], ""), value)


def read_with_includes(files: list[Path]) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and content of each of `files`, and then of each file that they include.

    Missing files are skipped, since SUMO reports them.
    """
    files = list(files)
    for path in files:
        with suppress(OSError):
            content = path.read_bytes()
            yield path, content
            included = {file.resolve() for file in find_files_in_tags(["include"], path, content)}
            files += sorted(included - set(files))


def find_files_in_tags(tags: Sequence[str], path: Path, content: bytes) -> list[Path]:
    """Return the `href` and `file` paths of the elements `tags` in `content`.

    They are relative to the directory of `path`. Symbolic links are not resolved.
    """
    any_tag = "|".join(tags)
    pattern = rf"""<(?:{any_tag})\s[^>]*?\b(?:href|file)\s*=\s*["']([^"']+)"""
    names = re.findall(pattern.encode(), content)
    return [path.parent / html.unescape(os.fsdecode(name)) for name in names]


def compute_scenario_digest(config: Path) -> str:
    """Return a hash of the contents of the main input files and the files that they include."""
    digests = (
        hashlib.sha256(content) for _, content in read_with_includes(list_main_input_files(config))
    )
    return hashlib.sha256(b"".join(digest.digest() for digest in digests)).hexdigest()[:24]
