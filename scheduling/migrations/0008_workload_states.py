"""Adds the workloads' states. A worker surveys each cluster's newest revision once it starts."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduling', '0007_one_workload_and_references'),
    ]

    operations = [
        migrations.CreateModel(
            name='Survey',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('from_revision', models.PositiveIntegerField()),
                ('to_revision', models.PositiveIntegerField(default=2147483647)),
                ('unread_kinds', models.JSONField(help_text='The kinds of workload that the data may lack.')),
                ('cluster', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='scheduling.cluster')),
            ],
            options={
                'abstract': False,
                'indexes': [models.Index(fields=['cluster', 'from_revision'], name='survey_from'), models.Index(fields=['cluster', 'to_revision'], name='survey_to')],
            },
        ),
        migrations.CreateModel(
            name='WorkloadVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('from_revision', models.PositiveIntegerField()),
                ('to_revision', models.PositiveIntegerField(default=2147483647)),
                ('namespace', models.TextField()),
                ('name', models.TextField()),
                ('kind', models.TextField(help_text='With its group, if it is a custom resource.')),
                ('digest', models.CharField(max_length=32)),
                ('health', models.CharField(max_length=12)),
                ('urgency', models.SmallIntegerField(help_text='0 for a service that is blocked and down. It rises with health.')),
                ('stage', models.CharField(max_length=12)),
                ('category', models.TextField()),
                ('title', models.TextField()),
                ('desired', models.BigIntegerField(null=True)),
                ('created', models.PositiveIntegerField()),
                ('placed', models.PositiveIntegerField()),
                ('ready', models.PositiveIntegerField()),
                ('stopped', models.BigIntegerField()),
                ('priority', models.BigIntegerField()),
                ('state', models.TextField(help_text="A `WorkloadState` as JSON, without the fixes that its pods' attempts have.")),
                ('cluster', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='scheduling.cluster')),
            ],
            options={
                'abstract': False,
                'indexes': [models.Index(fields=['cluster', 'from_revision'], name='workloadversion_from'), models.Index(fields=['cluster', 'to_revision'], name='workloadversion_to'), models.Index(fields=['cluster', 'namespace', 'name', 'kind', 'to_revision'], name='workload_name'), models.Index(fields=['cluster', 'health', 'to_revision'], name='workload_health')],
            },
        ),
    ]
