"""The parameters that analyses share."""

from rest_framework import serializers

from apps.jobs.params import Params, asked, optional

MAX_SEED = 2**31 - 1


class AnnotationField(serializers.CharField):
    """Names a categorical annotation. The form lists them, and queueing checks the name."""


class AnalysisParams(Params):
    dataset: str | None = asked(
        serializers.CharField(
            help_text="Which data to use, such as a feature table or the events within a gate.", **optional()
        )
    )
