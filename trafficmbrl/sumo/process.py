"""Runs a function in a new process, since libsumo can crash, hang and keep state between runs."""

import math
import os
import signal
import sys
import tempfile
import time
import weakref
from collections.abc import Generator
from contextlib import suppress
from importlib import import_module
from importlib.metadata import distribution
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Self

from trafficmbrl.errors import InputError, SumoError
from trafficmbrl.scenario.catalogue import DIRECTORY_ALIAS
from trafficmbrl.storage import require_temporary_space
from trafficmbrl.sumo.forking import ForkedProcess, SpawnRequest

_LOG_FILE, _HEARTBEAT_FILE = "trafficmbrl.log", "trafficmbrl.heartbeat"
_HEARTBEAT_PERIOD_S = 0.25
_QUOTED_LINE_COUNT = 6


class SumoProcess:
    """Runs `function(scratch_directory, *arguments)`, named as `module:name` in this package.

    If it is a generator, `receive` returns what it yields and `request` sends it a value. A SUMO
    error is raised as `error_type`, with the path `config` and SUMO's message.
    """

    def __init__(
        self,
        function: str,
        arguments: tuple[Any, ...],
        config: Path,
        timeout_s: float,
        error_type: type[Exception] = SumoError,
    ) -> None:
        self._config, self._timeout_s, self._error_type = config, timeout_s, error_type
        self._scratch = tempfile.TemporaryDirectory(prefix="trafficmbrl-")
        self._directory = Path(self._scratch.name).resolve()
        for name in (_LOG_FILE, _HEARTBEAT_FILE):
            (self._directory / name).touch()
        self._last_heartbeat = 0, time.monotonic()  # the file's mtime, and when it was seen
        self._channel, child_end = Pipe()
        environment = {
            **os.environ,
            "SUMO_HOME": str(distribution("sumo-data").locate_file("sumo_data")),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        imports = __name__, f"{__package__}.{function.partition(':')[0]}"
        search_path = [str(Path(entry).resolve()) for entry in sys.path]
        request = SpawnRequest(
            f"{__name__}:serve", imports, self._directory / _LOG_FILE, environment, search_path
        )
        with child_end:
            self._process = ForkedProcess(request, child_end)
        # This also runs on garbage collection and at exit.
        self.stop = weakref.finalize(
            self, _stop_process, self._process, self._channel, self._scratch
        )
        self._send((function, arguments))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def is_done(self, wait_s: float = 0) -> bool:
        """Return whether a reply arrives within `wait_s`. Raise if the heartbeat has timed out."""
        if self._channel.poll(wait_s):
            return True
        heartbeat_ns = (self._directory / _HEARTBEAT_FILE).stat().st_mtime_ns
        if heartbeat_ns != self._last_heartbeat[0]:
            self._last_heartbeat = heartbeat_ns, time.monotonic()
        elif time.monotonic() - self._last_heartbeat[1] > self._timeout_s:
            cause = f"SUMO made no progress for {self._timeout_s:g} s (sumo_timeout_s)"
            raise self._stop_and_build_error(SumoError, cause)
        return False

    def receive(self) -> Any:
        """Wait for the next reply and return it, or raise the process's error."""
        while not self.is_done(_HEARTBEAT_PERIOD_S):
            pass
        try:
            status, value = self._channel.recv()
        except EOFError, ConnectionError:
            exit_code = self._process.wait()
            cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
            raise self._stop_and_build_error(SumoError, f"SUMO crashed ({cause})") from None
        if status == "input_error":
            self._stop_after_failure()
            raise InputError(f"{self._config}: {value.rstrip('.')}.")
        if status == "sumo_error":
            raise self._stop_and_build_error(self._error_type, "SUMO stopped", value)
        return value

    def request(self, message: Any) -> Any:
        """Send `message` to the generator, and return what it yields."""
        self._send(message)
        return self.receive()

    def result(self) -> Any:
        """Wait for the function's return value, and stop the process."""
        with self:
            value = self.receive()
            require_temporary_space(self._directory)  # a full disk truncates SUMO's outputs
            return value

    def _stop_after_failure(self) -> None:
        """Stop the process. If a full disk may have caused its failure, raise that instead."""
        with self:
            require_temporary_space(self._directory)

    def _send(self, message: Any) -> None:
        self._last_heartbeat = self._last_heartbeat[0], time.monotonic()
        with suppress(ConnectionError):  # the process has died, which `receive` reports
            self._channel.send(message)

    def _stop_and_build_error(
        self, error_type: type[Exception], summary: str, exception_text: str = ""
    ) -> Exception:
        """Stop the process, and return an error that quotes the last lines of its log."""
        log = (self._directory / _LOG_FILE).read_text(errors="replace")
        self._stop_after_failure()
        all_lines = [
            line.strip().removeprefix("Error: ") for line in f"{log}\n{exception_text}".splitlines()
        ]
        lines = [line for line in dict.fromkeys(all_lines) if line not in ("", "Process Error")]
        quoted = " ".join(lines[-_QUOTED_LINE_COUNT:])
        quoted = quoted.replace(str(self._directory / DIRECTORY_ALIAS), str(self._config.parent))
        return error_type(f"{self._config}: {summary}{': ' if quoted else '.'}{quoted}")


def _stop_process(
    process: ForkedProcess, channel: Connection, scratch: tempfile.TemporaryDirectory
) -> None:
    process.kill()
    channel.close()
    scratch.cleanup()


_next_heartbeat_s = math.inf  # disables heartbeats, except under `serve`
_parent_pid = 0


def send_heartbeat() -> None:
    """In a SUMO process, report progress to the parent, or exit if the parent has died."""
    global _next_heartbeat_s
    if time.monotonic() > _next_heartbeat_s:
        _next_heartbeat_s = time.monotonic() + _HEARTBEAT_PERIOD_S
        if os.getppid() != _parent_pid:
            os._exit(1)
        os.utime(_HEARTBEAT_FILE)


def serve(channel: Connection) -> None:
    """In the forked process, run the requested function and send its results or its error."""
    global _next_heartbeat_s, _parent_pid
    _next_heartbeat_s, _parent_pid = 0, os.getppid()
    function, arguments = channel.recv()
    import libsumo

    module, name = function.split(":")
    try:
        result = getattr(import_module(f"{__package__}.{module}"), name)(Path.cwd(), *arguments)
        message = None
        while isinstance(result, Generator):  # until the parent closes the channel
            channel.send(("done", result.send(message)))
            message = channel.recv()
        channel.send(("done", result))
    except InputError as error:
        channel.send(("input_error", str(error)))
    except (libsumo.TraCIException, libsumo.FatalTraCIError) as error:
        channel.send(("sumo_error", str(error)))
    os._exit(0)  # skips the slow interpreter shutdown
