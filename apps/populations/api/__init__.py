from apps.populations.api.exports import CellExportViewSet
from apps.populations.api.maps import PopulationMapViewSet
from apps.populations.api.sets import PopulationSetViewSet

routes = [
    ("population-maps", PopulationMapViewSet),
    ("population-sets", PopulationSetViewSet),
    ("cell-exports", CellExportViewSet),
]
