"""Keeps a pod's workload once, on its shape, and gives causes a place for their references."""

import json
from typing import Any, cast

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

INTERMEDIATE_KINDS = ("ReplicaSet", "Job")


def controller_of(manifest: dict[str, Any]) -> tuple[str, str] | None:
    for owner in manifest["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            group = owner.get("apiVersion", "").rpartition("/")[0]
            is_custom = "." in group and not group.endswith(".k8s.io")
            return owner.get("kind", "") + (f".{group}" if is_custom else ""), owner.get("name", "")
    return None


def resolve_workloads(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Adds the group of a custom owner, and follows a ReplicaSet or a Job up to its own controller."""
    shapes = apps.get_model("scheduling", "PodShape").objects
    objects = apps.get_model("scheduling", "ObjectVersion").objects.filter(kind__in=INTERMEDIATE_KINDS).order_by("id")
    above = {
        tuple(key): controller_of(json.loads(manifest))
        for *key, manifest in objects.values_list("cluster", "namespace", "kind", "name", "manifest").iterator()
    }
    # A Job that only a what-if made is in no table of the history, but the attempts know its CronJob.
    attempts = cast(Any, apps).get_model("scheduling", "StoredAttempt").objects
    cron_jobs = dict(attempts.filter(workload_kind="CronJob").values_list("shape", "workload_name").distinct())
    changed = {}
    owned = shapes.exclude(workload_kind="").values_list("id", "cluster", "manifest", "workload_kind", "workload_name")
    for id_, cluster, text, *stored in owned.iterator():
        manifest = json.loads(text)
        owner = controller_of(manifest) or tuple(stored)
        if (key := (cluster, manifest["metadata"].get("namespace", "default"), *owner)) in above:
            owner = above[key] or owner
        elif owner[0] in INTERMEDIATE_KINDS:
            owner = ("CronJob", cron_jobs[id_]) if id_ in cron_jobs else tuple(stored)
        if owner != tuple(stored):
            changed[id_] = owner
    for id_, (kind, name) in changed.items():
        shapes.filter(id=id_).update(workload_kind=kind, workload_name=name)


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0006_remove_untrimmed_text")]

    operations = [
        migrations.RunPython(resolve_workloads),
        migrations.RemoveField("storedattempt", "workload_kind"),
        migrations.RemoveField("storedattempt", "workload_name"),
        migrations.AlterField(
            "podshape", "workload_kind", models.TextField(help_text="With its group, if it is a custom resource.")
        ),
        migrations.AddIndex(
            "podshape", models.Index(fields=["cluster", "workload_name", "workload_kind"], name="shape_workload")
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("storedattempt", "cause", "cause_text"),
                migrations.AlterField("storedattempt", "cause_text", models.TextField(db_column="cause")),
            ]
        ),
        migrations.AddField(
            "storedattempt",
            "cause_spans",
            models.JSONField(null=True, help_text="Its references and quotes. Null in formats 1 and 2."),
        ),
        migrations.AlterField(
            "storedattempt",
            "placed_on",
            models.TextField(help_text="Where the pod really runs, if it was evaluated as if it had just arrived."),
        ),
        migrations.AddField("storedattempt", "headline_length", models.PositiveIntegerField(null=True)),
    ]
