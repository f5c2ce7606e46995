from apps.cohorts.admin import cohorts, people, samples

__all__ = ["cohorts", "people", "samples"]
