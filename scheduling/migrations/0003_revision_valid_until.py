from django.apps.registry import Apps
from django.db import migrations, models


def mark_breaks(apps: Apps, schema_editor: object) -> None:
    """A revision whose successor is gone is known to be true only at its own time."""
    revisions = apps.get_model("scheduling", "Revision").objects
    following = revisions.filter(cluster=models.OuterRef("cluster"), number=models.OuterRef("number") + 1)
    for cluster in apps.get_model("scheduling", "Cluster").objects.exclude(history_from=None):
        older = revisions.filter(cluster=cluster, at__lte=cluster.history_from, number__lt=cluster.revision)
        older.filter(~models.Exists(following)).update(valid_until=models.F("at"))


class Migration(migrations.Migration):

    dependencies = [
        ('scheduling', '0002_list_indexes'),
    ]

    operations = [
        migrations.AddField(
            model_name='revision',
            name='valid_until',
            field=models.DateTimeField(help_text="The next revision's time, once retention has removed that.", null=True),
        ),
        migrations.AddIndex(
            model_name='revision',
            index=models.Index(condition=models.Q(('valid_until__isnull', False)), fields=['cluster', 'number'], name='revision_break'),
        ),
        migrations.RunPython(mark_breaks, migrations.RunPython.noop),
    ]
