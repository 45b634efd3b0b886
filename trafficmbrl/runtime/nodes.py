"""Connects to a cluster's head, and runs this machine as one of its nodes."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.errors import InputError, TrainingError
from trafficmbrl.runtime import DEFAULT_PORT
from trafficmbrl.runtime.environment import (
    CLUSTER_SETTINGS,
    build_ray_variables,
    create_ray_directory,
    read_cluster_token,
)

_CONNECT_TIMEOUT_S, _HEALTH_TIMEOUT_S, _START_TIMEOUT_S, _STOP_TIMEOUT_S = 8, 18, 90, 3
_RAY_COMMAND = sys.executable, "-P", str(Path(__file__).with_name("ray_command.py"))
_OBJECT_STORE_BYTES = 512 * 2**20
_LOG_FILE, _READY_FILE = "node.log", "ray_current_cluster"  # Ray writes the second once it is up


@dataclass(frozen=True)
class Route:
    """The resolved address of a head, and the local address that reaches it."""

    address: str  # as the user wrote it
    head_ip: str
    port: int
    local_ip: str  # of the interface that reaches the head

    @property
    def head(self) -> str:
        return f"{self.head_ip}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.head_ip).is_loopback

    @property
    def is_local_head(self) -> bool:
        return self.is_loopback or self.local_ip == self.head_ip


def resolve_route(address: str) -> Route:
    """Parse HOST:PORT and connect to it once. Raise `InputError` if either fails."""
    try:
        parts = urlsplit(f"//{address.strip()}")
        if parts.path or not parts.hostname:
            raise ValueError
        endpoint = parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        raise InputError(
            f"'{address}' is not the address of a head. Give HOST:PORT, such as "
            f"10.0.0.1:{DEFAULT_PORT}, with no ray:// or http://."
        ) from None
    with socket.socket() as connection:
        connection.settimeout(_CONNECT_TIMEOUT_S)
        try:
            connection.connect(endpoint)
        except (OSError, UnicodeError) as error:
            raise InputError(f"The head at {address} doesn't answer: {error}.") from None
        head_ip, port = connection.getpeername()
        return Route(address, head_ip, port, connection.getsockname()[0])


def check_head_health(route: Route, ray_directory: str) -> None:
    """Run `ray health-check` in a subprocess, since `ray.init` would retry for minutes."""
    command = [*_RAY_COMMAND, "health-check", "--address", route.head]
    try:
        process = subprocess.run(
            command,
            env={**os.environ, **build_ray_variables(ray_directory)},
            capture_output=True,
            text=True,
            timeout=_HEALTH_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"What listens at {route.address} doesn't answer as a Ray head.") from None
    if "AuthenticationError" in process.stderr:
        raise InputError(f"The head at {route.address} refuses the token in RAY_AUTH_TOKEN.")
    if process.returncode:
        cause = " ".join(process.stderr.rpartition("Error: ")[2].split())
        raise InputError(f"The head at {route.address} can't be joined: {cause}")


def check_head(address: str) -> None:
    """Raise `InputError` unless the head responds, accepts the token, and has our versions.

    The versions checked are those of Ray and Python.
    """
    with create_ray_directory(CLUSTER_SETTINGS, read_cluster_token()) as ray_directory:
        check_head_health(resolve_route(address), ray_directory)


def serve_node(
    address: str | None = None,
    *,
    port: int = DEFAULT_PORT,
    ip: str | None = None,
    cores: int | None = None,
    gpus: int = 0,
    on_start: Callable[[str], None] = lambda head: None,
) -> None:
    """Run a node until it is interrupted: a worker that joins `address`, or a head on `port`."""
    cores = get_usable_core_count() if cores is None else cores
    if min(cores, gpus) < 0 or not 0 < port < 2**16:
        raise InputError("cores and gpus must be 0 or more, and port from 1 to 65535.")
    if cores < gpus:
        raise InputError("A node needs a core for each GPU that it offers.")
    with create_ray_directory(CLUSTER_SETTINGS, read_cluster_token()) as ray_directory:
        if address:
            check_head_health(route := resolve_route(address), ray_directory)
            ip, head, role_options = (
                _resolve_node_ip(ip or route.local_ip),
                route.head,
                ["--address", route.head],
            )
        else:
            ip = _resolve_node_ip(ip or socket.gethostname())
            head, role_options = (
                f"{ip}:{port}",
                ["--head", f"--port={port}", "--include-dashboard=false"],
            )
        with start_node_process(ray_directory, ip, cores, gpus, role_options) as process:
            on_start(head)
            process.wait()
            raise TrainingError(
                "This node has stopped: it lost the head, or one of its Ray processes died."
            )


def _resolve_node_ip(host: str) -> str:
    """Return the IP address of `host`, which must be local and reachable by other nodes."""
    try:
        with socket.create_server((host, 0)) as server:
            ip = ip_address(server.getsockname()[0])
    except OSError, UnicodeError:
        raise InputError(f"{host} is no address of this machine. Give one with --ip.") from None
    if ip.is_loopback or ip.is_unspecified:
        raise InputError(f"Other nodes can't reach {ip}. Give this machine's address with --ip.")
    return str(ip)


@contextmanager
def start_node_process(
    ray_directory: str, ip: str, cores: int, gpus: int, role_options: list[str]
) -> Iterator[subprocess.Popen]:
    """Run `ray start`, yield its process once the node is up, and terminate it on exit."""
    options = [
        f"--node-ip-address={ip}",
        f"--num-cpus={cores}",
        f"--num-gpus={gpus}",
        *role_options,
    ]
    options += [f"--temp-dir={ray_directory}", f"--object-store-memory={_OBJECT_STORE_BYTES}"]
    options += ["--dashboard-agent-listen-port=0", "--disable-usage-stats", "--block"]
    with (Path(ray_directory) / _LOG_FILE).open("wb") as log:
        process = subprocess.Popen(
            [*_RAY_COMMAND, "start", *options],
            env={**os.environ, **build_ray_variables(ray_directory)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not (Path(ray_directory) / _READY_FILE).exists():
            if process.poll() is not None or time.monotonic() > deadline:
                log_lines = (
                    (Path(ray_directory) / _LOG_FILE)
                    .read_text(errors="replace")
                    .strip()
                    .splitlines()
                )
                raise TrainingError(f"Ray didn't start on {ip}: {''.join(log_lines[-1:])}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()  # SIGTERM lets the node notify the head at once
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_TIMEOUT_S)
