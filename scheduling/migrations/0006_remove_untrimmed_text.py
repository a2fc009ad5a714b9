"""Removes what was stored untrimmed: waiting uploads, and the raw text of each scale-up's node groups."""

from pathlib import Path

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def drop_uploads(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A run that waits for one then fails, and asks for it again."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("TRUNCATE scheduling_uploadchunk")  # which also frees the rows that were only deleted
        return
    for held in apps.get_model("scheduling", "Run").objects.filter(finished_at=None).values_list("uploads", flat=True):
        for file in held:
            Path(settings.DATA_DIR, "uploads", file["key"]).unlink(missing_ok=True)


def trim_node_groups(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    from scheduling.services.run_kinds.planning import with_trimmed_groups

    plans = apps.get_model("scheduling", "Run").objects.filter(kind="scale-up")
    changed = False
    for run_id in list(plans.values_list("id", flat=True)):
        asked = plans.values_list("parameters", flat=True).get(id=run_id)
        if (trimmed := with_trimmed_groups(asked)) != asked:
            plans.filter(id=run_id).update(parameters=trimmed)
            changed = True
    # An update leaves the old text in the database's free space.
    if changed and schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("VACUUM (FULL, ANALYZE) scheduling_run")
        schema_editor.execute("VACUUM FULL pg_statistic")  # it holds samples of each column
    elif changed:
        schema_editor.execute("VACUUM")
        schema_editor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Migration(migrations.Migration):
    atomic = False  # for VACUUM; each step can be repeated

    dependencies = [
        ('scheduling', '0005_token_use'),
    ]

    operations = [
        migrations.AlterField(
            model_name='profileversion',
            name='text',
            field=models.TextField(blank=True, help_text='The document of `spec`, for editing.'),
        ),
        migrations.RunPython(drop_uploads, migrations.RunPython.noop),
        migrations.RunPython(trim_node_groups, migrations.RunPython.noop),
    ]
