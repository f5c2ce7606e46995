import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("files", "0001_initial")]

    operations = [
        migrations.RenameField("storedfile", "staged", "unwanted"),
        migrations.AlterField(
            "storedfile",
            "unwanted",
            models.BooleanField(
                db_default=False, default=False, help_text="The sweeper deletes it once no row points to it."
            ),
        ),
        migrations.AddIndex(
            "storedfile", models.Index(condition=models.Q(("unwanted", True)), fields=["id"], name="unwanted_files")
        ),
        migrations.CreateModel(
            name="PendingWrite",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sha256", models.CharField(max_length=64)),
                ("size", models.BigIntegerField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="projects.project",
                    ),
                ),
            ],
        ),
    ]
