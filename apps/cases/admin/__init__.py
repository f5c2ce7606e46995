from apps.cases.admin import worklist  # noqa: F401
