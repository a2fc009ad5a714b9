"""One export, in each of the forms in which people save it."""

import bz2
import gzip
import json
import lzma
import random
import zipfile

import yaml
import zstandard

from tests.kube.samples import listed, pod, sample, tarred, zipped

JSON, YAML = sample("everything.json"), sample("everything.yaml")
ITEMS = json.loads(JSON)["items"]
DOCUMENTS = [yaml.dump(item, Dumper=yaml.CSafeDumper) for item in ITEMS]
CHATTER = b"me@laptop:~$ kubectl get all -o json\nWarning: v1 Endpoints is deprecated\nW0102 10:00:00.1 1 a.go:1] {x}\n"
COLOURED = (
    b"\x1b]0;me@laptop: ~\x07\x1b[01;32mme@laptop\x1b[00m:\x1b[01;34m~\x1b[00m$ kubectl get all\n"
    b"\x1b[33;1mWarning:\x1b[0m v1 Endpoints is deprecated\n"
)
FRAMED = (
    b"kubectl : %s\nAt line:1 char:1\n+ kubectl get all -o yaml 2>&1 > all.yaml\n+ ~~~~~~~~~~~~~~~~~~~~~~~~~~~~\n"
    b"    + CategoryInfo          : NotSpecified: (:String) [], RemoteException\n"
    b"    + FullyQualifiedErrorId : NativeCommandError\n \n"
)


def from_powershell(data):
    return data.decode().replace("\n", "\r\n").encode("utf-16")


BUNDLE = {
    "must-gather/cluster": YAML,
    "must-gather/pods/web/current.log": json.dumps(pod("logged")).encode(),
    "must-gather/README.md": b"kind: Pod\n",
    "must-gather/version.json": b'{"major": "1"}',
    "must-gather/describe.txt": sample("describe-nodes.txt"),
    "must-gather/core": bytes(range(256)),
}
SAVED = {
    "yaml": YAML,
    "json from PowerShell": from_powershell(JSON),
    "yaml from PowerShell": from_powershell(YAML),
    "yaml with CR alone": CHATTER.replace(b"\n", b"\r") + YAML.replace(b"\n", b"\r"),
    "json with CR alone": (CHATTER + JSON).replace(b"\n", b"\r"),
    "through two terminals": (CHATTER + YAML).replace(b"\n", b"\r\r\n"),
    "a zip entry with no name": zipped({zipfile.ZipInfo(""): JSON}),
    "utf-16 without a mark": JSON.decode().encode("utf-16-be"),
    "json with a mark": b"\xef\xbb\xbf" + JSON,
    "yaml with a mark": b"\xef\xbb\xbf" + YAML,
    "a comment in Windows-1252": b"# caf\xe9\n" + YAML,
    "gzip": gzip.compress(JSON),
    "gzip of utf-16": gzip.compress(from_powershell(YAML)),
    "bzip2": bz2.compress(JSON),
    "xz": lzma.compress(JSON),
    "zstd": zstandard.compress(JSON),
    "zstd in two frames": zstandard.compress(JSON[:999]) + zstandard.compress(JSON[999:]),
    "zip": zipped(BUNDLE),
    "tar": tarred(BUNDLE),
    "tar.gz": gzip.compress(tarred(BUNDLE)),
    "zip in a tar": tarred({"inner.zip": zipped({"c.json.gz": gzip.compress(JSON)})}),
    "array": json.dumps(ITEMS),
    "array of lists": json.dumps([listed(*ITEMS[:9]), listed(*ITEMS[9:])]),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "jq's stream": "".join(json.dumps(item, indent=2) for item in ITEMS),
    "json between ---": "\n---\n".join(map(json.dumps, ITEMS)),
    "shuffled": json.dumps(random.Random(1).sample(ITEMS, len(ITEMS))),
    "a terminal's json": CHATTER + JSON + b"me@laptop:~$ ",
    "a terminal's yaml": b"PS C:\\Users\\me> kubectl get all\n" + CHATTER + YAML + b"~/work $ \n",
    "a bare prompt": b"bash-5.1$ kubectl get all\n" + YAML + b"bash-5.1$ ",
    "a Mac's prompt": b"MacBook-Pro:~ me$ kubectl get all\n" + YAML + b"MacBook-Pro:~ me$ ",
    "a prompt before each output": "".join(f"k8s git:(main) ✗ k get x -o yaml\n{each}" for each in DOCUMENTS),
    "a login's complaints": b"bash: warning: setlocale: LC_ALL: no such locale\nsudo: unable to resolve a: b\n" + JSON,
    "through ssh -t": YAML + b"Connection to bastion closed.\n",
    "coloured prompts around yaml": COLOURED + YAML + COLOURED,
    "coloured prompts around json": COLOURED + JSON + COLOURED,
    "standard error from PowerShell": from_powershell(FRAMED % b"Warning: v1 Endpoints is deprecated" + YAML),
    "jq --seq": "".join(f"\x1e{json.dumps(item)}\n" for item in ITEMS),
    "yq's empty documents": "null\n---\n" + "---\nnull\n---\n".join(DOCUMENTS),
    "copied from a page": YAML.replace(b": ", b":\xc2\xa0").replace(b"\n    ", b"\n" + b"\xc2\xa0" * 4),
    "fenced": b"```yaml\n" + YAML + b"```\n",
    "helm": "---\n# Source: a.yaml\n\n---\n" + "---\n# Source: b.yaml\n".join(DOCUMENTS) + "---\n---\n# end",
    "appended with >>": "".join(DOCUMENTS),
    "yaml then json": DOCUMENTS[0] + json.dumps(ITEMS[1:]).join(['{"items": ', "}"]),
    "yaml sequence": yaml.dump(ITEMS, Dumper=yaml.CSafeDumper),
    "flow style": yaml.dump(listed(*ITEMS), Dumper=yaml.CSafeDumper, default_flow_style=True),
}
