"""A pod has one workload, with its API group, wherever it is shown."""

import pytest

from scheduling.models import StoredAttempt
from tests.diagnosis.clusters import explained
from tests.engine.manifests import obj
from tests.storage.builders import imported, node, pod

VOLCANO = "batch.volcano.sh/v1alpha1"


def owned(manifest, api_version, kind, name):
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}
    manifest["metadata"]["ownerReferences"] = [reference]
    return manifest


def job(name):
    spec = {"template": {"spec": pod("")["spec"]}}
    return obj("batch/v1", "Job", name, "shop", {"uid": f"uid-{name}"}, spec=spec)


NIGHTLY = owned(job("nightly-1"), "batch/v1", "CronJob", "nightly")
ITS_POD = owned(pod("nightly-1-x", "9"), "batch/v1", "Job", "nightly-1")


def workloads_shown(client):
    (listed,) = client.get("/api/v1/clusters/prod/pods/").json()["results"]
    attempts = client.get("/api/v1/attempts/").json()["results"]
    return {(each["workload"]["kind"], each["workload"]["name"]) for each in (listed, *attempts)}


def test_no_fix_for_a_volcano_job_touches_the_batch_job_of_its_name():
    document = explained(node("a"), job("train"), owned(pod("train-0", "4100m"), VOLCANO, "Job", "train"))

    assert document["workload"] == {"group": "batch.volcano.sh", "kind": "Job", "namespace": "shop", "name": "train"}
    assert document["fixes"][0]["summary"].startswith("Lower the CPU request")
    assert [(fix["workload"] or {}).get("patch") for fix in document["fixes"]] == [None] * 2
    assert [command.split()[3:6] for fix in document["fixes"] for command in fix["commands"]] == [
        ["patch", "pod", "train-0"]
    ]


def test_a_batch_jobs_fix_does_name_it():
    document = explained(
        node("a"), job("train"), owned(pod("train-0", "4100m"), "batch/v1", "Job", "train"), version="1.32"
    )

    assert document["workload"] == {"kind": "Job", "namespace": "shop", "name": "train"}
    assert "job.batch train" in " ".join(document["fixes"][0]["commands"])


@pytest.mark.django_db
def test_a_cron_jobs_pod_is_the_cron_jobs_everywhere(client):
    imported(node("a"), NIGHTLY, ITS_POD)

    assert workloads_shown(client) == {("CronJob", "nightly")}
    assert "nightly-1," not in client.get("/clusters/prod/?format=csv").getvalue().decode()


@pytest.mark.django_db
def test_a_job_that_is_recorded_after_its_pod_takes_its_earlier_attempts_along(client):
    imported(node("a"), ITS_POD)
    assert workloads_shown(client) == {("Job", "nightly-1")}

    imported(node("a"), NIGHTLY, ITS_POD)
    assert (StoredAttempt.objects.count(), workloads_shown(client)) == (2, {("CronJob", "nightly")})
