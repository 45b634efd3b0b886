"""Tests of directory markers and expired leases on S3, against moto's server on loopback."""

import boto3
import pytest
from test_resuming import s3  # noqa: F401  a fixture

from trafficmbrl import InputError
from trafficmbrl.runs import remote_sync
from trafficmbrl.runs.checkpoint import CHECKPOINT
from trafficmbrl.runs.storage import lock_run
from trafficmbrl.storage import parse_run_path


@pytest.mark.integration
@pytest.mark.usefixtures("s3")
def test_directory_markers_and_expired_leases_are_harmless(monkeypatch):
    monkeypatch.setattr(remote_sync, "_SYNC_PERIOD_S", 0.05)
    client, run = boto3.client("s3"), parse_run_path("s3://bucket/runs/city")

    def create_markers(*keys):
        for key in keys:
            client.put_object(Bucket="bucket", Key=key, Body=b"")

    create_markers("runs/", "runs/city/")
    with lock_run(run, may_resume=False) as storage:
        (storage.directory / CHECKPOINT).write_text("0")
        (storage.directory / "recordings").mkdir()
        (storage.directory / "recordings" / "000").write_text("recording")
    create_markers("runs/city/recordings/", "runs/city/.leases/", "runs/city/.uploads/")
    for index in range(3):
        with lock_run(run, may_resume=True) as storage:
            assert (storage.directory / CHECKPOINT).read_text() == str(index)
            assert (storage.directory / "recordings" / "000").read_text() == "recording"
            (storage.directory / CHECKPOINT).write_text(str(index + 1))
        client.delete_object(Bucket="bucket", Key=f"runs/city/.leases/{index:06}")
    assert [path.name for path in (run / "recordings").glob("0*")] == ["000"]
    with pytest.raises(InputError, match="holds a run"), lock_run(run, may_resume=False):
        pass
    create_markers("runs/other/", "runs/other/notes/")
    with pytest.raises(InputError, match="exists"), lock_run(run.with_name("other"), False):
        pass
