from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

MOVED = {
    "cohorts.storedfile": "files.storedfile",
    "cohorts.import": "imports.import",
    "cohorts.importfile": "imports.importfile",
    "cohorts.featureset": "imports.featureset",
    "cohorts.featurerow": "imports.featurerow",
    "cohorts.snapshot": "analyses.snapshot",
}


def rename_in_entries(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    entries = apps.get_model("audit", "Entry").objects
    if entries.filter(model__in=MOVED).exists():
        schema_editor.execute("ALTER TABLE audit_entry DISABLE TRIGGER USER")  # it refuses every other change
        for old, new in MOVED.items():
            entries.filter(model=old).update(model=new)
        schema_editor.execute("ALTER TABLE audit_entry ENABLE TRIGGER USER")


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0001_initial"),
        ("projects", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="entry",
            name="latest_change",
        ),
        migrations.RunPython(rename_in_entries),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(
                    ("action__in", ["insert", "update", "delete"]),
                    models.Q(("model__in", ["jobs.job", "analyses.snapshot"]), _negated=True),
                ),
                fields=["project", "id"],
                name="latest_change",
            ),
        ),
    ]
