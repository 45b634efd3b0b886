"""The `trafficmbrl` command. Subcommands import their dependencies lazily, so --help is fast."""

import atexit
import errno
import gc
import os
import signal
import sys
import threading
from traceback import walk_stack
from types import FrameType

from cyclopts import App, CycloptsError

from trafficmbrl.backend.cpu_quota import read_cpu_quota
from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.cli import scenario
from trafficmbrl.cli.abstract import abstract
from trafficmbrl.cli.adapt import adapt, write_logs
from trafficmbrl.cli.arguments import pack_number_lists
from trafficmbrl.cli.check import check
from trafficmbrl.cli.deploy import export, watch
from trafficmbrl.cli.evaluate import evaluate
from trafficmbrl.cli.fidelity import fidelity
from trafficmbrl.cli.node import node
from trafficmbrl.cli.train import train
from trafficmbrl.cli.transfer import transfer
from trafficmbrl.errors import InputError, SumoError, TrainingError, describe_cause
from trafficmbrl.runtime.temporary import get_temporary_root, redirect_temporary_files
from trafficmbrl.storage import NO_SPACE_ERRORS, make_full_disk_error

# The errors that an invalid path causes. They are input errors, unlike a full disk.
_PATH_ERRORS = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY),
    *(errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG),
}
_RETRY_S = 0.01
_GC_THRESHOLD = 20_000

app = App(
    name="trafficmbrl",
    help="Train safe traffic-signal controllers for SUMO scenarios.",
    suppress_keyboard_interrupt=False,
)
app.command(check)
app.command(train)
app.command(evaluate)
app.command(fidelity)
app.command(abstract)
app.command(transfer)
app.command(adapt)
app.command(write_logs)
app.command(watch)
app.command(export)
app.command(node)
app.command(scenario.app, name="scenario")


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, or inside llvmlite, whose callbacks would drop it, retry later."""
    modules = (caller.f_globals.get("__name__", "") for caller, _ in walk_stack(frame))
    if not any(name.startswith("llvmlite.") for name in modules):
        raise KeyboardInterrupt
    retry_timer = threading.Timer(_RETRY_S, os.kill, (os.getpid(), signal_number))
    retry_timer.daemon = True
    retry_timer.start()


def _skip_final_collection() -> None:
    """Freeze all objects at exit, unless Triton is loaded: it would report its objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _describe_os_error(error: OSError) -> str:
    """Return the path and the cause of `error`, and say if the temporary disk is the cause."""
    path = error.filename2 or error.filename
    if error.errno in NO_SPACE_ERRORS:
        root = get_temporary_root()
        if not path:
            return (
                f"{describe_cause(error)}. The temporary disk ({root}) or the output's disk is full"
            )
        if str(path).startswith(str(root / "trafficmbrl-")):
            error, path = make_full_disk_error(error, root), root
    return f"{path}: {describe_cause(error)}" if path else describe_cause(error)


def main() -> None:
    """Run the command line. Exit with 2 for invalid input, 1 for a failure, 130 if interrupted."""
    # Garbage collection of torch's and Numba's objects would take a second, half of it at exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    if read_cpu_quota():  # torch would start a thread for each of the host's cores
        os.environ.setdefault("OMP_NUM_THREADS", str(get_usable_core_count()))
    signal.signal(signal.SIGTERM, _handle_interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, _handle_interrupt)
    try:
        with redirect_temporary_files():
            app(pack_number_lists(sys.argv[1:]), exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except (InputError, SumoError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print(f"Error: {_describe_os_error(error)}.", file=sys.stderr)
        sys.exit(2 if error.filename and error.errno in _PATH_ERRORS else 1)
    except KeyboardInterrupt:
        sys.exit(130)
