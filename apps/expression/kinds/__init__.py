from apps.expression import erasure, source
from apps.expression.kinds import bayes_abc, follow_ups, importing

__all__ = ["bayes_abc", "erasure", "follow_ups", "importing", "source"]
