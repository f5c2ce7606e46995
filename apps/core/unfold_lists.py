"""Unfold renders two templates for each row of a list, which is nearly half the page's time. Here each runs once."""

from functools import cache

from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import ChangeList
from django.utils.safestring import mark_safe
from unfold.admin import checkbox
from unfold.templatetags import unfold_list

_PLACEHOLDER = "(the id)"
_result_headers = unfold_list.result_headers


def row_checkbox(row_id: int) -> str:
    return mark_safe(_checkbox().replace(_PLACEHOLDER, f"{row_id:d}"))


@cache
def _checkbox() -> str:
    return checkbox.render(ACTION_CHECKBOX_NAME, _PLACEHOLDER)


def _headers_once(page: ChangeList) -> list[dict[str, object]]:
    notes = vars(page)
    if "headers" not in notes:
        notes["headers"] = list(_result_headers(page))
    return notes["headers"]


unfold_list.result_headers = _headers_once  # it offers no hook for this
