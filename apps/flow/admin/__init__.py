from apps.flow.admin import grid, panels, tubes  # noqa: F401
