from cytocore.targets import Classes as Outcome
from cytocore.targets import define_classes as define_outcome
from cytocore.targets import is_control, number_patients

__all__ = ["Outcome", "define_outcome", "is_control", "number_patients"]
