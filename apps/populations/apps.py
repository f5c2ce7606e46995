from django.apps import AppConfig


class PopulationsConfig(AppConfig):
    name = "apps.populations"
