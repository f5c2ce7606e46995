from apps.imports.admin import imports, tables

__all__ = ["imports", "tables"]
