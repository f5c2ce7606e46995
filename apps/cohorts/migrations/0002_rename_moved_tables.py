"""These models move to other apps, whose first migrations adopt the tables."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("cohorts", "0001_initial"), ("expression", "0001_initial"), ("flow", "0001_initial")]

    operations = [
        migrations.AlterModelTable("storedfile", "files_storedfile"),
        migrations.AlterModelTable("import", "imports_import"),
        migrations.AlterModelTable("importfile", "imports_importfile"),
        migrations.AlterModelTable("featureset", "imports_featureset"),
        migrations.AlterModelTable("featurerow", "imports_featurerow"),
        migrations.AlterModelTable("snapshot", "analyses_snapshot"),
    ]
