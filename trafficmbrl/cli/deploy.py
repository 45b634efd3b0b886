"""`trafficmbrl watch` and `trafficmbrl export`."""

from pathlib import Path


def watch(
    run: str, /, *, scenario: str | None = None, seed: int = 101, delay_ms: int = 100
) -> None:
    """Open SUMO's GUI with a run's controller on the signals.

    Parameters
    ----------
    run
        A run folder or an exported controller.
    scenario
        Any scenario. The default is the one that the run was trained on.
    seed
        SUMO's seed.
    delay_ms
        The pause after each step.
    """
    from trafficmbrl.deployment.watch import watch

    watch(run, scenario, seed=seed, delay_ms=delay_ms)


def export(run: str, /, *, out: Path | None = None) -> None:
    """Write a run's controller as one file, and its policy as ONNX.

    Parameters
    ----------
    run
        A run folder.
    out
        The files' path, without .safetensors or .onnx. The default is the run's name.
    """
    from trafficmbrl.deployment.export import export

    written = export(run, out)
    print(f"Controller: {written.controller}")
    print(f"ONNX: {written.onnx}" if written.onnx else f"No ONNX model: {written.why_no_onnx}")
