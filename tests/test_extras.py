"""A feature whose optional dependency is missing names the command that installs it."""

import pytest
import upath

from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.control.controller import CONTROLLER_FILE
from trafficmbrl.deployment import export
from trafficmbrl.storage import parse_run_path


def test_without_onnx_the_controller_is_still_exported(tmp_path, heuristic, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    (run := tmp_path / "run").mkdir()
    Controller(heuristic, Settings()).save(run / CONTROLLER_FILE)
    written = export.export(run, tmp_path / "city")
    assert (written.onnx, Controller.load(written.controller).settings) == (None, Settings())
    assert written.why_no_onnx.endswith("pip install onnx onnxscript")
    assert export.export(run, tmp_path / "city") == written  # as after installing it


def test_without_s3fs_a_url_is_rejected(monkeypatch):
    def raise_import_error(url, **options):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr(upath, "UPath", raise_import_error)
    with pytest.raises(InputError, match=r"pip install s3fs$"):
        parse_run_path("s3://bucket/run")
