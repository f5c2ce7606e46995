from django.db import migrations

MOVED = ["FeatureRow", "FeatureSet", "ImportFile", "Import", "Snapshot", "StoredFile"]


class Migration(migrations.Migration):
    dependencies = [
        ("analyses", "0001_initial"),
        ("cohorts", "0002_rename_moved_tables"),
        ("expression", "0002_point_to_files"),
        ("flow", "0002_point_to_files"),
        ("imports", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel(name) for name in MOVED])
    ]
