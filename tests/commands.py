"""Runs the installed commands, and monitors their processes and sockets."""

import io
import ipaddress
import json
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import psutil

from trafficmbrl.cli.main import app

COMMAND = str(Path(sys.executable).with_name("trafficmbrl"))
TIMEOUT_S = 600


class MonitoredCommand:
    """A command and all of its descendants. `records_addresses` also lists sockets, slowly."""

    def __init__(self, *arguments, command=(COMMAND, "train"), records_addresses=False):
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell makes its background jobs ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._records_addresses = records_addresses
        self.command_lines, self.listening, self.peers = {}, set(), set()

    def monitor_until(self, condition):
        """Inspect the processes until `condition()` holds. Fail on a timeout or an early exit."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline
            assert self.process.poll() is None or condition(), self.process.stderr.read()
            with suppress(psutil.Error):
                parent = psutil.Process(self.process.pid)
                for process in (parent, *parent.children(recursive=True)):
                    self._inspect(process)
            time.sleep(0.4)

    def _inspect(self, process):
        with suppress(psutil.Error):
            previous = self.command_lines.get(process, "")
            self.command_lines[process] = " ".join(process.cmdline()) or previous
            for connection in process.net_connections() if self._records_addresses else ():
                if connection.status == psutil.CONN_LISTEN:
                    self.listening.add(connection.laddr.ip)
                elif connection.raddr:
                    self.peers.add(connection.raddr.ip)

    def get_live_processes(self, substring=""):
        """Return the processes seen so far that still run, filtered by their command line."""

        def is_alive(process):
            with suppress(psutil.Error):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

        return [
            process
            for process, command_line in self.command_lines.items()
            if substring in command_line and is_alive(process)
        ]

    def finish(self):
        """Wait for the command, and return its exit code, stdout and stderr."""
        self.monitor_until(lambda: self.process.poll() is not None)
        return self.process.returncode, *self.process.communicate()


def run_in_process(*arguments):
    """Parse and run a `trafficmbrl` command line in this process, and return its stdout."""
    command, bound, _ = app.parse_args(list(map(str, arguments)), exit_on_error=False)
    with redirect_stdout(io.StringIO()) as stdout:
        command(*bound.args, **bound.kwargs)
    return stdout.getvalue()


def find_sumo_processes(pid=None):
    """Return the children of the fork server of the process `pid`, or of this process."""
    fork_servers = (
        child for child in psutil.Process(pid).children() if "forking" in str(child.cmdline())
    )
    return {child for server in fork_servers for child in server.children()}


def read_events(run_directory, kind):
    """Return the complete lines of the run's log whose event is `kind`."""
    with suppress(FileNotFoundError):
        lines = (run_directory / "log.jsonl").read_text().split("\n")[:-1]
        return [line for line in map(json.loads, lines) if line["event"] == kind]
    return []


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback
