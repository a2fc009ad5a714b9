"""An upload may hold secrets, so it is kept encrypted, and only until its run has ended."""

import io
import random
from datetime import timedelta

import pytest

from scheduling.kube.errors import InputError
from scheduling.models import Run, UploadChunk
from scheduling.services.runs import queue, uploads
from tests.runtime import small_kinds
from tests.support.runs import drain


@pytest.fixture
def anything_held(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return lambda: any(tmp_path.glob("uploads/*")) or UploadChunk.objects.exists()


def submit(cluster, **files):
    return small_kinds.submit(
        "read", cluster, files=[uploads.Upload(n, lambda d=d: io.BytesIO(d)) for n, d in files.items()]
    )


def test_files_reach_the_worker_whole_and_are_then_deleted(cluster, anything_held):
    run = submit(cluster, large=b"x" * 9_000_000, empty=b"")
    assert anything_held()
    assert drain(run).result == {"lengths": {"large": 9_000_000, "empty": 0}}
    assert not anything_held()


def test_cancelling_deletes_them(cluster, anything_held):
    queue.cancel(submit(cluster, one=b"secret"))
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


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 1_000_003))


@pytest.mark.parametrize("size", [uploads.CHUNK_BYTES * 2, uploads.CHUNK_BYTES * 2 + 5])
def test_a_held_file_can_be_read_from_any_place(cluster, anything_held, size):
    data, edge = random.Random(0).randbytes(size), uploads.CHUNK_BYTES
    (upload,) = uploads.fetch(uploads.hold([uploads.Upload("zip", lambda: Trickle(data))]))

    with upload.open() as file:
        assert file.seek(-22, io.SEEK_END) == size - 22
        assert file.read() == data[-22:]
        file.seek(edge - 3)
        assert file.read(7) == data[edge - 3 : edge + 4]
        file.seek(0)
        assert file.read() == data


def test_a_worker_with_another_key_fails_the_run_and_names_the_setting(cluster, anything_held, settings):
    run = submit(cluster, export=b"abc")
    settings.SECRET_KEY = "another"
    assert drain(run).error == (
        "export: this worker cannot decrypt the upload. "
        "Give every web and worker process the same SCHEDVIZ_SECRET_KEY, then upload it again."
    )
    assert not anything_held()


def test_a_changed_byte_is_noticed(cluster, anything_held, tmp_path):
    run = submit(cluster, export=b"x" * (uploads.CHUNK_BYTES + 1))
    for path in tmp_path.glob("uploads/*"):
        path.write_bytes(flipped(path.read_bytes()))
    for chunk in UploadChunk.objects.order_by("-id")[:1]:
        UploadChunk.objects.filter(id=chunk.id).update(data=flipped(bytes(chunk.data)))
    assert "It was damaged while it waited" in drain(run).error


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])
