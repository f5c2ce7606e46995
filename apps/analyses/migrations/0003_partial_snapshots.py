from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analyses", "0002_members_of_snapshots"),
    ]

    operations = [
        migrations.AddField(
            model_name="snapshot",
            name="is_partial",
            field=models.BooleanField(default=False, help_text="It holds only some samples of its cohort."),
        ),
    ]
