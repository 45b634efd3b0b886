"""Writes a run during training. docs/training.md describes its files."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from trafficmbrl.backend.machine import get_package_versions
from trafficmbrl.control.controller import CONTROLLER_FILE, Controller
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.runs.files import LOG, MANIFEST
from trafficmbrl.runs.model_files import restore_world_model
from trafficmbrl.runs.storage import RunStorage
from trafficmbrl.settings import Settings
from trafficmbrl.storage import FORMAT_VERSION, save_json


class RunWriter:
    """Writes a run's directory, which contains a loadable controller from the start of training."""

    def __init__(self, storage: RunStorage, settings: Settings) -> None:
        self.directory, self._storage = storage.directory, storage
        self.manifest: dict[str, Any] = {
            "settings": settings.to_dict(),
            "versions": get_package_versions(),
        }
        self._events_path = self.directory / f"events.out.tfevents.{time.time():.0f}.trafficmbrl"

    @classmethod
    def open_from_checkpoint(
        cls,
        storage: RunStorage,
        checkpoint: Checkpoint,
        model: InfluenceModel,
        manifest_entries: Mapping[str, Any],
    ) -> Self:
        """Restore the run's directory and `model` to the state of `checkpoint`."""
        run, state = cls(storage, model.settings), checkpoint.state
        run.manifest |= {"doubts": state.manifest.get("doubts", []), **manifest_entries}
        if state.refits:
            restore_world_model(model, storage.location)
        if (log_path := run.directory / LOG).exists():
            os.truncate(log_path, min(state.log_bytes, log_path.stat().st_size))
        run.save_checkpoint(checkpoint)
        run.begin_log("resume" if state.log_bytes else "start", state.decisions, state.spent_s)
        return run

    def begin_log(self, event: str, decision_count: int, elapsed_s: float) -> None:
        """Write the TensorBoard file's header, and log `event` with the format version."""
        self._append_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        self.log(event, decision_count, elapsed_s, format_version=FORMAT_VERSION)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint` with the current manifest and log size, and publish the run."""
        log_path = self.directory / LOG
        log_bytes = log_path.stat().st_size if log_path.exists() else 0
        state = replace(checkpoint.state, manifest=self.manifest, log_bytes=log_bytes)
        Checkpoint(state, checkpoint.arrays).save(self.directory / CHECKPOINT)
        self._storage.publish()

    def update_manifest(self, **entries: Any) -> None:
        """Merge `entries` into the manifest and write it."""
        self.manifest |= entries
        save_json(self.directory / MANIFEST, self.manifest)

    def save_controller(self, controller: Controller) -> None:
        controller.save(self.directory / CONTROLLER_FILE)

    def log(self, event: str, decision_count: int, elapsed_s: float, **values: Any) -> None:
        """Append `event` to the JSON Lines log, and its float `values` to the TensorBoard file."""
        line = {
            "event": event,
            "decisions": decision_count,
            "elapsed_s": round(elapsed_s, 2),
            **values,
        }
        with (self.directory / LOG).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        scalars = [
            Summary.Value(tag=f"{event}/{name}", simple_value=value)
            for name, value in values.items()
            if isinstance(value, float)
        ]
        self._append_event(
            Event(wall_time=time.time(), step=decision_count, summary=Summary(value=scalars))
        )

    def _append_event(self, event: Event) -> None:
        with self._events_path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
