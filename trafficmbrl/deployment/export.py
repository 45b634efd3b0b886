"""Exports a run as one controller file and as an ONNX model."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from trafficmbrl.control.controller import CONTROLLER_FILE, Controller
from trafficmbrl.errors import InputError
from trafficmbrl.runs.files import load_regions
from trafficmbrl.storage import (
    parse_local_path,
    parse_run_path,
    read_bytes_atomically,
    require_new_file,
    write_atomically,
)


@dataclass(frozen=True)
class Export:
    """The exported files' paths. If `onnx` is None, `why_no_onnx` gives the reason."""

    controller: str
    onnx: str | None
    why_no_onnx: str | None


def export(run: str | Path, out: str | Path | None = None) -> Export:
    """Write `out`.safetensors and `out`.onnx. The default is the run's name, in this directory."""
    run_directory = parse_run_path(run)
    controller = Controller.load(run_directory)
    if not run_directory.is_dir():
        raise InputError(f"{run_directory} is a controller file already. Only a run is exported.")
    stem = parse_local_path(out or ".")
    stem = stem / run_directory.resolve().name if stem.is_dir() else stem
    stem = stem.with_suffix("") if stem.suffix.lower() in (".safetensors", ".onnx") else stem
    controller_path, onnx_path = (Path(f"{stem}{suffix}") for suffix in (".safetensors", ".onnx"))
    # A controller that was exported before ONNX was installed needn't be removed first.
    is_saved = controller_path.is_file() and controller_path.read_bytes() == read_bytes_atomically(
        run_directory / CONTROLLER_FILE
    )
    if not is_saved or onnx_path.exists():
        require_new_file(controller_path)
    require_new_file(onnx_path)
    no_onnx_reason = None
    if not controller.weights:
        no_onnx_reason = "the run kept the scenario's own plan, so it has no policy"
    elif not (find_spec("onnx") and find_spec("onnxscript")):
        no_onnx_reason = "it needs the onnx extra. Run: pip install onnx onnxscript"
    else:
        from trafficmbrl.deployment.onnx_model import build_onnx_model

        regions = [
            r for r in load_regions(run_directory) if r.signal not in controller.left_to_plan
        ]
        write_atomically(
            onnx_path, build_onnx_model(controller.weights, regions, controller.settings)
        )
    write_atomically(controller_path, read_bytes_atomically(run_directory / CONTROLLER_FILE))
    return Export(
        controller=str(controller_path),
        onnx=None if no_onnx_reason else str(onnx_path),
        why_no_onnx=no_onnx_reason,
    )
