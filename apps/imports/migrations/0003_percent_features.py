from django.db import migrations

from apps.projects.documents import DocumentField


class Migration(migrations.Migration):
    dependencies = [("imports", "0002_withdrawal_marks")]

    operations = [
        migrations.AddField(
            "featureset",
            "percentages",
            DocumentField(default=list, editable=False, help_text="The features that came with a percent sign."),
        )
    ]
