import django.contrib.postgres.fields
from django.db import migrations, models

# The trail has no use for these changes, and its trigger would copy every snapshot to compare it.
FILL = r"""
    ALTER TABLE analyses_snapshot DISABLE TRIGGER USER;
    UPDATE analyses_snapshot snapshot SET
        sample_ids = ARRAY(
            SELECT DISTINCT found[1]::bigint
            FROM regexp_matches(snapshot.content || coalesce(job.result, ''), '"sample_id":(\d+)', 'g') found
        ),
        patient_ids = ARRAY(
            SELECT DISTINCT found[1]::bigint FROM regexp_matches(snapshot.content, '"patient_id":(\d+)', 'g') found
        )
    FROM jobs_job job WHERE job.id = snapshot.job_id;
    SET CONSTRAINTS ALL IMMEDIATE;
    ALTER TABLE analyses_snapshot ENABLE TRIGGER USER;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("analyses", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="snapshot",
            name="patient_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), default=list, editable=False, size=None
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="sample_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                editable=False,
                help_text="Its own, and any that its job's result names.",
                size=None,
            ),
        ),
        migrations.RunSQL(FILL),
    ]
