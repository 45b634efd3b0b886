"""Saves and loads a run's local models and critic."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trafficmbrl.errors import InputError
from trafficmbrl.models.factory import create_model
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.recording import Recording
from trafficmbrl.policies.phase_scorer import load_pretrained_weights
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.runs.files import LOG, MANIFEST, PREDICTOR, REGIONS, load_regions
from trafficmbrl.settings import Settings
from trafficmbrl.storage import (
    Arrays,
    load_arrays,
    load_json,
    read_bytes_atomically,
    save_arrays,
    save_json,
    wrap_storage_errors,
    write_atomically,
)
from trafficmbrl.sumo.jobs import start_inspection

_CRITIC = "critic.safetensors"  # used by a run that has no checkpoint
_LATENT = "latent"  # the network is stored with the predictors, so that the two always match


def save_world_model(directory: Path, model: InfluenceModel, new_recording_count: int = 1) -> None:
    """Write the model's last `new_recording_count` recordings, and replace the predictor file."""
    indices = range(model.recording_count - len(model.recordings), model.recording_count)
    recording_names = [f"recordings/{index:03}.safetensors" for index in indices]
    (directory / "recordings").mkdir(exist_ok=True)
    named_recordings = list(zip(model.recordings, recording_names, strict=True))
    for recording, name in named_recordings[-new_recording_count:]:
        recording.save(directory / name)
    metadata = {"recordings": recording_names, "caution": model.headway_levels.tolist()}
    arrays = {
        f"{source}.{name}": array
        for source, weights in (model.predictors | {_LATENT: model.network}).items()
        for name, array in weights.items()
    }
    save_arrays(directory / PREDICTOR, "predictor", arrays, metadata)
    for path in (directory / "recordings").glob("*.safetensors") if model.network else ():
        if int(path.stem) < indices[0]:  # with their observations, old recordings are too large
            path.unlink()


def load_world_model(directory: Path) -> InfluenceModel:
    """Return a run's model: its regions, settings, last predictor and that one's recordings."""
    settings = Settings.from_dict(
        load_json(directory / MANIFEST).get("settings"), directory / MANIFEST
    )
    if not (directory / PREDICTOR).exists():
        raise InputError(f"{directory} has no local models: it ended before its first recording.")
    model = create_model(load_regions(directory), settings)
    restore_world_model(model, directory)
    return model


def add_signal_groups(model: InfluenceModel, configs: Sequence[Path]) -> None:
    """Read the signal groups from the run's scenarios, if its regions were stored without them."""
    if not all(region.signal_groups for region in model.regions):
        scenario_infos = (start_inspection(config, model.settings).result() for config in configs)
        regions = [region for scenario_info in scenario_infos for region in scenario_info.regions]
        if regions == model.regions:
            model.regions = regions


def restore_world_model(model: InfluenceModel, directory: Path) -> None:
    """Load the stored predictors, headway levels and recordings into `model`."""
    arrays, metadata = load_arrays(directory / PREDICTOR, "predictor")
    for key, array in arrays.items():
        source, name = key.split(".")
        model.predictors.setdefault(source, {})[name] = array
    model.network = model.predictors.pop(_LATENT, {})
    model.headway_levels[:] = metadata["caution"]
    model.recordings.extend(Recording.load(directory / name) for name in metadata["recordings"])
    model.recording_count = int(Path(metadata["recordings"][-1]).stem) + 1


def save_critic(directory: Path, weights: Arrays) -> None:
    save_arrays(directory / _CRITIC, "critic", weights, {})


def load_critic(directory: Path) -> Arrays:
    """Return a critic's weights, with those of the policy whose hidden layer it reads.

    That policy is the run's controller if the checkpoint has its critic, and otherwise the last one
    trained. A run of release 0.1.0 gets the pretrained pair.
    """
    weights = load_pretrained_weights()
    if (directory / CHECKPOINT).exists():
        arrays = Checkpoint.load(directory / CHECKPOINT).arrays
        if "kept_critic" in arrays:
            return arrays["kept"] | arrays["kept_critic"]
        return arrays.get("weights", weights)
    return (
        load_arrays(directory / _CRITIC, "critic")[0] if (directory / _CRITIC).exists() else weights
    )


def copy_models(source: Path, directory: Path, manifest_entries: Mapping[str, Any]) -> None:
    """Copy the local models, critic and log of the run `source`, but not its controller.

    The new manifest is the source's, updated with `manifest_entries`.
    """
    recordings = load_arrays(source / PREDICTOR, "predictor")[1]["recordings"]
    (directory / "recordings").mkdir()
    for name in (
        REGIONS,
        PREDICTOR,
        LOG,
        *(f"recordings/{Path(path).name}" for path in recordings),
    ):
        with wrap_storage_errors(source / name, "read"):
            content = read_bytes_atomically(source / name)
        write_atomically(directory / name, content)
    save_critic(directory, load_critic(source))
    save_json(directory / MANIFEST, load_json(source / MANIFEST) | dict(manifest_entries))
