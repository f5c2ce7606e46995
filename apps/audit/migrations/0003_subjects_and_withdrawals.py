from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_name_moved_models"),
        ("projects", "0002_names_and_submissions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="entry",
            name="deleted_patients",
        ),
        migrations.AddField(
            model_name="entry",
            name="subject",
            field=models.TextField(db_default="", help_text="The name of an account, a project or a membership."),
        ),
        migrations.AlterField(
            model_name="entry",
            name="action",
            field=models.CharField(
                choices=[
                    ("insert", "Added"),
                    ("update", "Changed"),
                    ("delete", "Deleted"),
                    ("read", "Read"),
                    ("download", "Downloaded"),
                    ("withdraw", "Withdrew"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(condition=models.Q(("action", "withdraw")), fields=["project"], name="withdrawals"),
        ),
    ]
