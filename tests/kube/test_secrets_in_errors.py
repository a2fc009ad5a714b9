"""An error gives the place and the kind of fault, and quotes no field that is dropped."""

import json

import pytest

from scheduling.kube.errors import InputError
from tests.kube.samples import pod, read, zipped

NODE = "kind: Node\nmetadata: {name: a}\n---\n"
SECRET = NODE + "kind: Secret\nmetadata: {name: s}\nstringData:\n  user: me\n  %s\ntype: Opaque\n"
POD = NODE + "kind: Pod\nmetadata: {name: p}\nspec:\n  %s\n"
LEAKS = [
    (SECRET % "password: *hunter2", "line 8: not valid YAML: a value starts with *"),
    (SECRET % "value: !hunter2 x", "line 8: not valid YAML: a value starts with !"),
    (SECRET % "password: {{hunter2}}", "line 8: this is an unrendered template"),
    (SECRET % "password: !!int hunter2", "line 8: not valid YAML: a value cannot be read"),
    (SECRET % "a: &hunter2 x\n  b: &hunter2 y", "not valid YAML: a value starts with &"),
    (SECRET % 'password: "hunter2', "not valid YAML"),
    (SECRET % "hunter2: a\n  hunter2: b", "line 9: a key is there twice"),
    (POD % "containers: [TOKEN=hunter2]", "spec.containers[0]: must be a mapping"),
    (POD % "containers: TOKEN=hunter2", "spec.containers: must be a list"),
    (POD % "containers: [{name: a, resources: hunter2}]", "resources: must be a mapping"),
    (POD % "containers: [{name: !!binary aHVudGVyMg==}]", "name: must be text"),
    ("{{hunter2}}\n" + NODE, "line 1: this is an unrendered template"),
    ('{"kind": "Secret", "data": {"a": {{hunter2}} }}', "line 1: this is an unrendered template"),
    ('{"kind": "Secret", "metadata": {"name": "s"}, "data": {"hunter2": "a", "hunter2": "b"}}', "a key is there twice"),
    (json.dumps(pod()) + "\nerror: cannot parse hunter2: pods is forbidden\n", "error: forbidden, pods"),
    ('{"kind": "Status", "status": "Failure", "reason": "Forbidden", "message": "hunter2"}', "refusal: Forbidden"),
]


def said_of(content):
    try:
        return " ".join(read(content).warnings)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(("text", "said"), LEAKS)
def test_the_place_and_the_kind_are_given_and_the_value_is_not(text, said):
    assert said in said_of(text)
    assert "hunter2" not in said_of(text) + said_of(zipped({"nodes.yaml": NODE, "other.yaml": text}))
