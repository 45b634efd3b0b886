"""`trafficmbrl node`."""

from contextlib import suppress

from trafficmbrl.cli.output import Flag
from trafficmbrl.errors import InputError
from trafficmbrl.runtime import DEFAULT_PORT


def node(
    *,
    head: Flag = False,
    address: str | None = None,
    port: int = DEFAULT_PORT,
    ip: str | None = None,
    cores: int | None = None,
    gpus: int = 0,
    check: Flag = False,
) -> None:
    """Make this machine a node of a cluster, until it is stopped. Needs RAY_AUTH_TOKEN.

    Parameters
    ----------
    head
        Start a new cluster.
    address
        HOST:PORT of the head to join.
    port
        On which a head listens.
    ip
        By which other nodes reach this one. The default is found from its name, or from the head.
    cores
        To offer for work. The default is all, within a container's CPU quota.
    gpus
        To offer for training with --device cuda.
    check
        Only check that the head at --address answers and takes the token.
    """
    from trafficmbrl.runtime.nodes import check_head, serve_node

    if head == bool(address) or (check and head):
        raise InputError("Give either --head, or the --address of one.")
    if check and address:
        check_head(address)
        print(f"The head at {address} answers.")
        return
    if gpus > 0:
        from trafficmbrl.backend.device import get_gpu_count

        if gpus > get_gpu_count():
            raise InputError(
                f"This machine has only {get_gpu_count()} of the {gpus} GPUs to offer."
            )
    with suppress(KeyboardInterrupt):
        serve_node(address, port=port, ip=ip, cores=cores, gpus=gpus, on_start=_print_address)


def _print_address(head: str) -> None:
    print(f"This node is up. Use its cluster with --address {head}", flush=True)
