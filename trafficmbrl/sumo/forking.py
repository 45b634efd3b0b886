"""Forks processes from a server that has imported their modules, which saves a second for each.

The fork server runs no simulation itself. The standard library's fork server would run the user's
main module again in each process.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import weakref
from contextlib import suppress
from importlib import import_module, invalidate_caches
from multiprocessing import get_context
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

_EXIT_CODE_TIMEOUT_S = 10  # for the fork server to report a child's exit code


class SpawnRequest(NamedTuple):
    """What a forked process runs, and in which environment."""

    function: str  # `module:name`, which is called with the process's end of a channel
    imports: tuple[str, ...]
    log_path: Path  # receives stdout and stderr; its parent is the working directory
    environment: dict[str, str]
    search_path: list[str]


class _ForkServer:
    """The server process. It kills its children and exits when this one ends, even by a kill."""

    def __init__(self, request: SpawnRequest) -> None:
        self.request_socket, server_socket = socket.socketpair()
        with server_socket:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                cwd="/",
                env=request.environment | {"PYTHONPATH": os.pathsep.join(request.search_path)},
                stdin=server_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # only the parent handles Ctrl-C
            )
        weakref.finalize(self, _terminate_server, self.process, self.request_socket)


_servers: dict[int, _ForkServer] = {}  # by process ID, since the user's program may fork too


def _terminate_server(process: subprocess.Popen, request_socket: socket.socket) -> None:
    process.kill()
    process.wait()
    request_socket.close()


class ForkedProcess:
    """A child of the fork server. The constructor does not wait for the server to start."""

    def __init__(self, request: SpawnRequest, channel: Connection) -> None:
        server = _servers.get(os.getpid())
        if not server or server.process.poll() is not None:
            server = _servers[os.getpid()] = _ForkServer(request)
        self._server = server  # the server is terminated when its last reference is dropped
        self._control_pipe, server_end = Pipe()
        with (
            server_end,
            suppress(ConnectionError),
        ):  # reading from `channel`'s peer reports the failure
            socket.send_fds(server.request_socket, [b"!"], [server_end.fileno(), channel.fileno()])
            self._control_pipe.send(request)

    def wait(self) -> int:
        """Return the exit code, or -SIGKILL if the fork server has failed."""
        with suppress(EOFError, ConnectionError):
            if self._control_pipe.poll(_EXIT_CODE_TIMEOUT_S):
                return self._control_pipe.recv()
        return -signal.SIGKILL

    def kill(self) -> None:
        with self._control_pipe, suppress(ConnectionError):
            self._control_pipe.send("kill")
            self.wait()


def serve() -> None:
    """Run the fork server. Each child's control pipe carries a kill request and its exit code."""
    request_socket, is_first = socket.socket(fileno=os.dup(0)), True
    running: dict[Connection, BaseProcess] = {}
    while True:
        ready = wait(
            [request_socket, *running, *(process.sentinel for process in running.values())]
        )
        for control_pipe, process in list(running.items()):
            if control_pipe in ready or process.sentinel in ready:
                _terminate_child(running.pop(control_pipe), control_pipe)
        if request_socket not in ready:
            continue
        _, descriptors, *_ = socket.recv_fds(request_socket, 1, 2)
        if not descriptors:
            break
        control_pipe, channel = Connection(descriptors[0]), Connection(descriptors[1])
        with channel, suppress(EOFError, ConnectionError):
            request: SpawnRequest = control_pipe.recv()
            _preload_modules(request, is_first)
            arguments = request, channel, [request_socket, control_pipe, *running]
            process = get_context("fork").Process(target=_run_child, args=arguments)
            process.start()
            running[control_pipe], is_first = process, False
    for control_pipe, process in running.items():
        _terminate_child(process, control_pipe)
    os._exit(0)  # skips the slow interpreter shutdown


def _terminate_child(process: BaseProcess, control_pipe: Connection) -> None:
    process.kill()
    process.join()
    with control_pipe, suppress(ConnectionError):
        control_pipe.send(process.exitcode)
    process.close()


def _preload_modules(request: SpawnRequest, is_first: bool) -> None:
    """Import the request's modules in the server, so that every later child inherits them."""
    with suppress(Exception):  # the child raises the same error, and writes it to its log
        for name in request.imports:
            import_module(name)
        # Numba's registries load slowly. The first child, a scenario inspection, needs none.
        if not is_first:
            import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # otherwise each child copies these pages at its first garbage collection


def _run_child(
    request: SpawnRequest, channel: Connection, inherited: list[Connection | socket.socket]
) -> None:
    """Close the server's connections, apply the request's environment, and call its function."""
    for connection in inherited:
        connection.close()
    os.chdir(request.log_path.parent)
    with request.log_path.open("wb") as log, Path(os.devnull).open("rb") as devnull:
        for descriptor, file in enumerate((devnull, log, log)):
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(request.environment)
    sys.path[:] = request.search_path
    invalidate_caches()
    import_module("numpy.random").seed()  # otherwise all children share the global random state
    resolve_name(request.function)(channel)
