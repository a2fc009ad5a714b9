from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def allow_shrinking(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """SQLite takes the setting only when it writes the whole file anew."""
    if schema_editor.connection.vendor == "sqlite":
        schema_editor.execute("PRAGMA auto_vacuum = INCREMENTAL")
        schema_editor.execute("VACUUM")
        schema_editor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Migration(migrations.Migration):
    atomic = False  # for VACUUM; it can be repeated

    dependencies = [
        ('scheduling', '0012_archive'),
    ]

    operations = [
        migrations.RunPython(allow_shrinking, migrations.RunPython.noop),
    ]
