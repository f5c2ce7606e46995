from apps.cohorts.admin import cohorts, imports, people, samples  # noqa: F401
