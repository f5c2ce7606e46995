from apps.diagnosis.kinds import applying, learning

__all__ = ["applying", "learning"]
