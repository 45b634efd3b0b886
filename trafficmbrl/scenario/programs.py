"""Runs the programs and Python tools of the installed SUMO wheel."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

from trafficmbrl.errors import InputError, SumoError
from trafficmbrl.storage import require_temporary_space

TIMEOUT_S = 3600  # the programs send no heartbeat, and routing a million trips is slow


def get_sumo_home() -> Path:
    return Path(str(distribution("eclipse-sumo").locate_file("sumo")))


def _build_environment() -> dict[str, str]:
    """Return the environment that selects the wheel's programs, schemas and map projections."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_BINARY")}
    projection_directory = str(get_sumo_home() / "data" / "proj")
    return inherited | {
        "SUMO_HOME": str(get_sumo_home()),
        "PROJ_DATA": projection_directory,
        "PROJ_LIB": projection_directory,
    }


def run_program(
    program: str, options: Mapping[str, object], directory: Path, source: str | Path
) -> str:
    """Run a SUMO program or Python tool in `directory`, and return its standard error.

    A failure raises an InputError and a timeout a SumoError. Their messages start with `source`.
    """
    if program.endswith(".py"):
        command = [sys.executable, str(get_sumo_home() / "tools" / program)]
    else:
        # Validation may fetch a schema from the address that a file names.
        command = [str(get_sumo_home() / "bin" / program), "--xml-validation", "never"]
    for name, value in options.items():
        command += _format_option(name, value)
    with subprocess.Popen(
        command,
        cwd=directory,
        env=_build_environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            _, log = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise SumoError(f"{source}: {program} didn't finish in {TIMEOUT_S:,} s.") from None
        finally:
            if process.poll() is None:
                _kill_with_children(process.pid)
    require_temporary_space(directory)
    if process.returncode < 0:
        raise InputError(f"{source}: {program} crashed ({signal.strsignal(-process.returncode)}).")
    if process.returncode:
        raise InputError(f"{source}: {program} failed: {_extract_first_error(log)}")
    return log


def _format_option(option: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [f"--{option}"] if value else []
    return [f"--{option}", *map(str, value if isinstance(value, list) else [value])]


def _kill_with_children(pid: int) -> None:
    """Kill `pid` and its descendants, since a Python tool may have started a router."""
    import psutil  # imported lazily, so that --help is fast

    parent = psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _extract_first_error(log: str) -> str:
    """Return SUMO's first error with its continuation lines, or else the last line of `log`."""
    if error := re.search(r"^Error: (.*(?:\n .*)*)", log, re.MULTILINE):
        return " ".join(error[1].split())
    return log.strip().rpartition("\n")[2] or "it gave no reason."
