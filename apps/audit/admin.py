from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.text import Truncator

from apps.audit.export import export
from apps.audit.models import Act, Entry
from apps.projects.pages import ReadOnlyAdmin
from apps.projects.requests import UserRequest


@admin.register(Entry)
class EntryAdmin(ReadOnlyAdmin[Entry]):
    list_display = ["time", "user", "action", "record", "summary", "via"]
    list_filter = ["action", "via", "time", "project"]
    list_select_related = ["user"]
    search_fields = ["user__username", "action", "model", "subject", "before", "after", "route"]
    actions = ["export_as_csv"]

    def has_view_permission(self, request: UserRequest, obj: Entry | None = None) -> bool:
        return request.user.is_superuser or super().has_view_permission(request, obj)

    def get_search_results(
        self, request: UserRequest, queryset: QuerySet[Entry], search_term: str
    ) -> tuple[QuerySet[Entry], bool]:
        """Also finds an act by another form of its word, such as "withdrawal"."""
        words = [
            next((act for act in Act.values if word.lower().startswith(act)), word) for word in search_term.split()
        ]
        return super().get_search_results(request, queryset, " ".join(words))

    @admin.display(description="Details")
    def summary(self, entry: Entry) -> str:
        if entry.action == Act.UPDATE:
            return Truncator("; ".join(f"{name}: {old} → {new}" for name, old, new in entry.changes)).chars(100)
        return entry.route

    @admin.action(description="Export as CSV")
    def export_as_csv(self, request: UserRequest, entries: QuerySet[Entry]) -> HttpResponse:
        return export(entries)

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        entry = self.get_row(request, object_id)
        return self.render_page(request, "audit/entry.html", str(entry), entry=entry, original=entry)
