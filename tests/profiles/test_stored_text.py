"""Of the text that is pasted as a profile, only the configuration that schedviz reads is stored."""

import json

import pytest
import yaml

from scheduling.kube.errors import InputError
from scheduling.models import ProfileVersion
from scheduling.services import profile_edits
from scheduling.services.profile_edits import ProfileDraft
from tests.engine.manifests import obj
from tests.profiles.running import configuration, plugin_set

PACKING = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
BUNDLE = "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCmh1bnRlcjI="  # the opening line of a PEM key, in Base64


def with_load_watcher(**entry):
    return {
        "plugins": {"score": plugin_set("LoadWatcher")},
        "pluginConfig": [PACKING, {"name": "LoadWatcher", **entry}],
    }


def rendered_chart(secret):
    config = configuration(with_load_watcher(args={"token": secret}), clientConnection={"kubeconfig": secret})
    data = {"config.yaml": f"# {secret}\n{yaml.safe_dump(config)}", "other": secret}
    holder = obj("v1", "ConfigMap", "scheduler", metadata={"annotations": {"note": secret}}, data=data)
    return yaml.safe_dump_all([holder, obj("apps/v1", "Deployment", "scheduler", spec={"env": secret})])


def test_only_what_is_read_is_stored_and_saving_that_again_changes_nothing(db):
    saved = profile_edits.save("tuned", ProfileDraft(rendered_chart("hunter2"), ignore_unknown_plugins=True))
    again = profile_edits.save("tuned", ProfileDraft(saved.text, ignore_unknown_plugins=True))

    assert yaml.safe_load(saved.text) == saved.spec["document"] == configuration(with_load_watcher())
    assert "hunter2" not in str(list(ProfileVersion.objects.values()))
    assert again.number == 1


@pytest.mark.parametrize(
    "text",
    [
        "kind: Policy  # hunter2\n",
        "kind: Policy\nmetadata: {annotations: {a: hunter2}}\n",
        "kind: &hunter2 Policy\n",
        "kind: hunter2\nkind: Policy\n",
        '$ TOKEN=hunter2 cat policy.json\n{"kind": "Policy"}\n',
    ],
    ids=["comment", "metadata", "anchor", "repeated key", "prompt"],
)
def test_nothing_around_the_configuration_is_stored(db, text):
    assert profile_edits.save("tuned", ProfileDraft(text)).text == "kind: Policy\n"


def test_a_text_that_holds_nothing_more_keeps_its_layout(db):
    text = json.dumps(configuration({"pluginConfig": [PACKING]}), indent=3)

    assert profile_edits.save("tuned", ProfileDraft(text)).text == text


@pytest.mark.parametrize(
    ("extender", "complaint"),
    [
        ({"urlPrefix": "me:hunter2@gpu.test"}, "extenders[0].urlPrefix: Forbidden"),
        ({"urlPrefix": "http://gpu.test", "filterVerb": "filter?token=hunter2"}, "extenders[0].filterVerb: Forbidden"),
        ({"urlPrefix": "http://gpu.test", "tlsConfig": {"certData": BUNDLE}}, "tlsConfig.certData: Forbidden"),
        ({"urlPrefix": "http://gpu.test", "tlsConfig": "hunter2"}, "tlsConfig: cannot unmarshal a string into a map"),
        ({"urlPrefix": "http://gpu.test", "TOKEN=hunter2": None}, "unknown field number 2 of extenders[0]"),
        ("http://me:hunter2@gpu.test", "extenders[0]: cannot unmarshal a string into a mapping"),
    ],
)
def test_a_secret_in_an_extender_is_refused_and_not_quoted(db, extender, complaint):
    with pytest.raises(InputError) as refusal:
        profile_edits.save("tuned", ProfileDraft(json.dumps(configuration(extenders=[extender]))))

    assert (complaint in str(refusal.value), "hunter2" in str(refusal.value)) == (True, False)
