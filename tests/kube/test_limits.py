import gzip
import resource
import subprocess
import sys

import pytest
import zstandard

from scheduling.intake import limits
from tests.kube.samples import refusal, sample, tarred, zipped

MEMORY_CAP, CPU_SECONDS = limits.GIB, 30
LOAD = """
import sys
from scheduling.kube.errors import InputError
from scheduling.intake import load
from schedviz.cli.paths import sources_at
try:
    load(sources_at(sys.argv[1]))
except InputError as error:
    sys.exit(str(error))
"""


def inflating(start, filler, mebibytes):
    """Members of a gzip file may be joined, which makes a large one cheaply."""
    return gzip.compress(start) + gzip.compress(filler * (limits.MIB // len(filler))) * mebibytes


def laughs(entry):
    levels = (f"l{level + 1}: &l{level + 1} " + entry(", ".join([f"*l{level}"] * 9)) for level in range(12))
    return ("kind: Pod\nl0: &l0 {a: b}\n" + "\n".join(levels)).encode()


def wrapped(times):
    return gzip.compress(wrapped(times - 1)) if times else b"{}"


EXCESSES = {
    "zeros": (lambda: inflating(b"", b"\0", 4000), "is not text"),
    "zstd": (lambda: zstandard.compress(b"==== START logs ") + zstandard.compress(b"a" * 2**24) * 250, "500 times"),
    "spaces in a list": (lambda: inflating(b'{"items": [', b" ", 4000), "500 times its size"),
    "an endless log": (lambda: inflating(b"==== START logs ", b"a", 4000), "500 times its size"),
    "an endless string": (lambda: inflating(b'{"kind": "', b"a", 4000), "one object is larger than 8 MiB"),
    "an endless scalar": (lambda: inflating(b"kind: ", b"a", 4000), "larger than 16 MiB"),
    "empty documents": (lambda: inflating(b"", b"---\n", 4000), "neither JSON nor YAML"),
    "empty items": (lambda: inflating(b"[", b"{},", 4000), "entries are not Kubernetes objects"),
    "deep json": (lambda: b'{"a":' * 200_000 + b"1" + b"}" * 200_000, "nested more than 100"),
    "deep arrays": (lambda: b"[" * 200_000 + b"]" * 200_000, "nested more than 100"),
    "deep yaml flow": (lambda: b"a: " + b"[" * 200_000 + b"]" * 200_000, "nested more than 100"),
    "deep yaml block": (lambda: b"- " * 200_000 + b"a", "nested more than 100"),
    "aliases": (lambda: laughs(lambda aliases: f"[{aliases}]"), "YAML aliases expand"),
    "merges": (lambda: laughs(lambda aliases: f"{{<<: [{aliases}]}}"), "YAML aliases expand"),
    "an alias to itself": (lambda: b"items: &a [*a]", "YAML aliases expand"),
    "wrappings": (lambda: wrapped(9), "packed more than 4 times"),
}


def capped_refusal(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    done = subprocess.run([sys.executable, "-c", LOAD, path], preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(str(path))
    return done.stderr


@pytest.mark.parametrize("case", EXCESSES)
def test_past_a_limit_comes_a_refusal_within_the_caps(case, tmp_path):
    make, said = EXCESSES[case]
    (tmp_path / "input").write_bytes(make())
    assert said in capped_refusal(tmp_path / "input")


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "input").open("wb") as sparse:
        sparse.truncate(limits.MAX_INPUT_BYTES + 1)
    assert "larger than 4 GiB" in capped_refusal(tmp_path / "input")


@pytest.mark.parametrize(
    ("limit", "value", "content", "said"),
    [
        ("MAX_OBJECTS", 10, sample("pods.json"), "more than 10 objects"),
        ("MAX_FILES", 2, tarred(dict.fromkeys("abc", b"")), "more than 2 files"),
        ("MAX_UNPACKED_BYTES", 999, zipped({"a": sample("pods.json")}), "unpacks to more than"),
        ("MAX_HELD_BYTES", 99, gzip.compress(zipped({"a": sample("pods.json")})), "pass it as a file of its own"),
        ("MAX_YAML_VALUES", 99, sample("nodes.yaml"), "more than 99 values"),
    ],
    ids=lambda value: value if str(value).startswith("MAX") else "",
)
def test_the_limits_that_take_long_to_reach_hold_when_lowered(limit, value, content, said, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    assert said in refusal(content)
