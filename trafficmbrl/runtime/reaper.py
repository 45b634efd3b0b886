"""Kills one Ray instance's processes and deletes its directory, once stdin is closed.

Stdin also closes when the parent is killed. Ray's agents would otherwise run on for minutes.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def kill_orphans(marker_variable: str, ray_directory: str) -> None:
    """Kill each process whose `marker_variable` equals `ray_directory`, and delete that path."""
    killed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(marker_variable) == ray_directory:
                process.kill()
                killed.append(process)
    psutil.wait_procs(killed, timeout=0.1)
    if killed:  # they may have started more
        kill_orphans(marker_variable, ray_directory)
    shutil.rmtree(ray_directory, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    kill_orphans(*sys.argv[1:])
