from apps.analyses.admin import snapshots

__all__ = ["snapshots"]
