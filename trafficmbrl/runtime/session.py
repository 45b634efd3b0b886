"""Connects this process to Ray as its driver, and leaves no files or processes behind."""

import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from trafficmbrl.errors import InputError
from trafficmbrl.runtime.environment import (
    CLUSTER_SETTINGS,
    LOOPBACK_SETTINGS,
    build_ray_variables,
    create_ray_directory,
    override_environment,
    read_cluster_token,
)
from trafficmbrl.runtime.nodes import check_head_health, resolve_route, start_node_process

_OBJECT_STORE_BYTES = 256 * 2**20


@contextmanager
def local_ray(gpus: int = 0) -> Iterator[Any]:
    """Yield the `ray` module, after starting a private Ray on loopback unless one is running."""
    if _is_ray_initialized():
        yield sys.modules["ray"]
        return
    with (
        create_ray_directory(LOOPBACK_SETTINGS, secrets.token_hex(32)) as ray_directory,
        _connect_driver(
            ray_directory,
            address="local",
            include_dashboard=False,
            num_cpus=0,  # otherwise Ray starts an idle worker for each CPU
            num_gpus=gpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=ray_directory,
        ) as ray,
    ):
        yield ray


@contextmanager
def join_ray_cluster(address: str) -> Iterator[Any]:
    """Yield the `ray` module, connected to the head at HOST:PORT, or for "auto" to a local one."""
    if _is_ray_initialized():
        if address != "auto":
            raise InputError(
                f'Ray already runs in this program. Give "auto" to use it, not {address}.'
            )
        yield sys.modules["ray"]
        return
    token, route = read_cluster_token(), None if address == "auto" else resolve_route(address)
    settings = LOOPBACK_SETTINGS if route and route.is_loopback else CLUSTER_SETTINGS
    with create_ray_directory(settings, token) as ray_directory, ExitStack() as stack:
        options = {"address": "auto"}
        if route:
            check_head_health(route, ray_directory)
            options = {"address": route.head, "_node_ip_address": route.local_ip}
        if route and not route.is_local_head:  # a driver needs a node on its own host
            stack.enter_context(
                start_node_process(
                    ray_directory,
                    route.local_ip,
                    cores=0,
                    gpus=0,
                    role_options=["--address", route.head],
                )
            )
            options["_temp_dir"] = ray_directory
        try:
            ray = stack.enter_context(_connect_driver(ray_directory, **options))
        except (ConnectionError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"The cluster at {address} can't be joined: {cause}") from None
        yield ray


def _is_ray_initialized() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def _connect_driver(ray_directory: str, **options: Any) -> Iterator[Any]:
    """Call `ray.init` with `options`, yield the `ray` module, and shut it down on exit."""
    import ray
    from ray._private import ray_constants, worker
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    # Ray reads these only once, which may have been for the caller or for an earlier Ray.
    ray_constants.ENABLE_RAY_CLUSTER = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "1"
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()
    # Ray prints events such as an actor's death to stdout, which is reserved for results.
    print_message = worker.print_to_stdstream
    worker.print_to_stdstream = lambda data, ignore_prefix: print_message(
        data | {"is_err": True}, ignore_prefix
    )
    try:
        with override_environment(build_ray_variables(ray_directory)), _preserve_sigterm_handler():
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
        yield ray
    finally:
        ray.shutdown()
        worker.print_to_stdstream = print_message


@contextmanager
def _preserve_sigterm_handler() -> Iterator[None]:
    """Restore the SIGTERM handler afterwards, since Ray installs one that exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)
