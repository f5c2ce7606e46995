from apps.imports.api import imports, tables

routes = [("imports", imports.ImportViewSet), ("feature-tables", tables.FeatureSetViewSet)]
