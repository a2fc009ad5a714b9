"""Marks the versions in which a spec changed and the ranks that sampling accounts for, and keeps root causes."""

import hashlib
from typing import Any, cast

import django.db.models.deletion
import msgspec
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models.functions import Greatest


def mark_edits(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    model = cast(Any, apps).get_model("scheduling", "ObjectVersion")
    rows = model.objects.order_by("cluster", "name", "namespace", "kind", "to_revision")
    columns = ("id", "from_revision", "to_revision", "manifest", "cluster", "name", "namespace", "kind", "uid")
    marked, before = [], None
    for id_, start, end, manifest, *identity in rows.values_list(*columns).iterator():
        spec = msgspec.json.encode(msgspec.json.decode(manifest).get("spec"), order="deterministic")
        digest = hashlib.blake2b(spec, digest_size=16).hexdigest()
        marked.append((digest, before != (identity, start, digest), id_))
        before = (identity, end, digest)
    with schema_editor.connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {model._meta.db_table} SET spec_digest = %s, edited = %s WHERE id = %s", marked)


def mark_sampled_ranks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Assumes the default percentageOfNodesToScore, since a setup does not keep it."""
    nodes = models.F("node_count")
    sample = Greatest(nodes * Greatest(50 - nodes / 125, 5) / 100, 100, output_field=models.IntegerField())
    outranked = cast(Any, apps).get_model("scheduling", "StoredAttempt").objects.filter(agreement="outranked")
    outranked.filter(rank__gt=1, rank__lte=models.F("feasible_count") - sample + 1).update(by_sampling=True)


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0008_workload_states")]

    operations = [
        migrations.CreateModel(
            name="RootCauseSearch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("from_revision", models.PositiveIntegerField()),
                ("to_revision", models.PositiveIntegerField(default=2147483647)),
                ("findings", models.TextField(help_text="A `RootCauses` as JSON.")),
            ],
            options={"abstract": False},
        ),
        migrations.RemoveIndex(model_name="storedattempt", name="attempt_observed"),
        migrations.AddField(
            model_name="objectversion",
            name="edited",
            field=models.BooleanField(
                db_default=False, help_text="It is new or its spec changed, and not just its status."
            ),
        ),
        migrations.AddField(
            model_name="objectversion", name="spec_digest", field=models.CharField(db_default="", max_length=32)
        ),
        migrations.AddField(
            model_name="storedattempt",
            name="by_sampling",
            field=models.BooleanField(db_default=False, help_text="Node sampling accounts for its rank."),
        ),
        migrations.AddField(
            model_name="watch",
            name="refreshed_revision",
            field=models.PositiveIntegerField(default=0, help_text="Where the causes were last worked out."),
        ),
        migrations.AlterField(
            model_name="storedattempt",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("explanation", "Explanation"),
                    ("simulation", "Simulation"),
                    ("what-if", "What If"),
                    ("observation", "Observation"),
                    ("refresh", "Refresh"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="objectversion",
            index=models.Index(
                condition=models.Q(("edited", True)), fields=["cluster", "kind", "from_revision"], name="object_edit"
            ),
        ),
        migrations.AddIndex(
            model_name="storedattempt",
            index=models.Index(
                condition=models.Q(("origin", "observed")),
                fields=[
                    "cluster",
                    "id",
                    "origin",
                    "agreement",
                    "by_sampling",
                    "setup",
                    "at",
                    "revision",
                    "observed_node",
                ],
                name="attempt_observed",
            ),
        ),
        migrations.AddIndex(
            model_name="storedattempt",
            index=models.Index(
                condition=models.Q(("purpose", "refresh")), fields=["cluster", "recorded_at"], name="attempt_refresh"
            ),
        ),
        migrations.AddField(
            model_name="rootcausesearch",
            name="cluster",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="scheduling.cluster",
            ),
        ),
        migrations.AddIndex(
            model_name="rootcausesearch",
            index=models.Index(fields=["cluster", "from_revision"], name="rootcausesearch_from"),
        ),
        migrations.AddIndex(
            model_name="rootcausesearch",
            index=models.Index(fields=["cluster", "to_revision"], name="rootcausesearch_to"),
        ),
        migrations.RunPython(mark_edits, migrations.RunPython.noop),
        migrations.RunPython(mark_sampled_ranks, migrations.RunPython.noop),
    ]
