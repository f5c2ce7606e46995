from apps.flow.admin import panels, tubes  # noqa: F401
