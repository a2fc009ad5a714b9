"""An upload may hold secrets, so it is kept only until its run has ended."""

import io
from datetime import timedelta

import pytest

from scheduling.kube.errors import InputError
from scheduling.models import Run, UploadChunk
from scheduling.services import runs
from scheduling.services.runs import uploads
from tests.support.runs import drain


@pytest.fixture
def anything_held(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return lambda: any(tmp_path.glob("uploads/*")) or UploadChunk.objects.exists()


def submit(cluster, **files):
    return runs.submit("read", cluster, files=[runs.Upload(n, lambda d=d: io.BytesIO(d)) for n, d in files.items()])


def test_files_reach_the_worker_whole_and_are_then_deleted(cluster, anything_held):
    run = submit(cluster, large=b"x" * 9_000_000, empty=b"")
    assert anything_held()
    assert drain(run).result == {"lengths": {"large": 9_000_000, "empty": 0}}
    assert not anything_held()


def test_cancelling_deletes_them(cluster, anything_held):
    runs.cancel(submit(cluster, one=b"secret"))
    assert not anything_held()


def test_past_the_limit_nothing_is_kept(cluster, anything_held, settings):
    settings.MAX_UPLOAD_BYTES = 10
    with pytest.raises(InputError, match="over the limit of 10 bytes"):
        submit(cluster, one=b"123456", two=b"123456")
    assert not anything_held()
    assert not Run.objects.exists()


def test_the_sweep_deletes_only_those_without_a_run(cluster, anything_held, monkeypatch):
    monkeypatch.setattr(uploads, "ORPHAN_AGE", timedelta(seconds=-5))
    submit(cluster, orphan=b"secret").delete()
    wanted = submit(cluster, wanted=b"abc")
    uploads.discard_orphans()
    assert drain(wanted).result == {"lengths": {"wanted": 3}}
    assert not anything_held()


def test_a_lost_file_fails_the_run_clearly(cluster, anything_held):
    run = submit(cluster, export=b"abc")
    uploads.discard(run.uploads)
    assert drain(run).error == "export: the uploaded file is no longer held. Upload it again."
