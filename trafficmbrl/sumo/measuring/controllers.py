"""Builds an episode's controller, and reports an error in a user's controller in one line."""

import pkgutil
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trafficmbrl.control.controller import Controller
from trafficmbrl.control.safe import SafeController
from trafficmbrl.errors import InputError
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.measuring.records import ControllerFactory


def create_controller(control: ControllerFactory, settings: Settings) -> Any:
    """Call the factory that `control` names, or else build a `Controller` from its weights."""
    if not control.factory:
        return Controller(control.weights, settings, control.left_to_plan)
    if control.file:
        sys.path.insert(0, str(control.file.parent))
        factory = runpy.run_path(str(control.file)).get(control.name)
    else:
        factory = pkgutil.resolve_name(control.factory)
    if not factory:
        raise InputError(f"it defines no {control.name}")
    return factory(settings, **control.parameters)


def get_sensing(controller: Any) -> dict[str, Any]:
    """Return what an attached controller decides from, if it uses this package's sensors."""
    if not isinstance(controller, SafeController) or not controller.driver:
        return {}
    return {
        "sensors": controller.settings.sensors.model_dump(),
        "decision_interval_s": controller.driver.interval_s,
        "actuation_delay_s": controller.settings.actuation.delay_s,
    }


@contextmanager
def wrap_controller_errors(control: ControllerFactory, summary: str) -> Iterator[None]:
    """Raise errors in a factory's code as `InputError`, so they are not taken for SUMO crashes."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if not control.factory:
            raise
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{summary}{_format_error_location(error, control)}: {cause}") from None


def _format_error_location(error: BaseException, control: ControllerFactory) -> str:
    """Return the innermost traceback line that is in the factory's file, or "" if none is."""
    file = control.file or getattr(sys.modules.get(control.source), "__file__", None)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == str(file):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""
