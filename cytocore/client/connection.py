"""Requests to the API, with its refusals as exceptions."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry

TIMEOUTS = (10, 600)  # seconds to connect, and between an answer's bytes
# Reads outlast a restart of the site and a minute's rate limit. Writes are never sent twice unasked.
RETRIES = Retry(total=8, connect=3, backoff_factor=0.5, status_forcelist=[429, 502, 503, 504], allowed_methods=["GET"])


class ApiError(Exception):
    """The site refused a request. `problems` holds each one's `field`, `code` and `message`."""

    def __init__(self, status: int, problems: list[dict[str, str | None]]) -> None:
        self.status, self.problems = status, problems
        lines = [f"{each['field']}: {each['message']}" if each["field"] else str(each["message"]) for each in problems]
        super().__init__(" ".join(lines) or f"The site answered with status {status}.")


class Connection:
    def __init__(self, url: str, token: str) -> None:
        self.site = url.rstrip("/").removesuffix("/api/v1")
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Token {token}"
        self.session.mount(self.site, HTTPAdapter(max_retries=RETRIES))

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self.session.request(method, f"{self.site}/api/v1/{path}", timeout=TIMEOUTS, **options)
        if not response.ok:
            is_ours = response.headers.get("Content-Type") == "application/json"  # a proxy's refusal is a page
            raise ApiError(response.status_code, response.json().get("errors", []) if is_ours else [])
        return response

    def get(self, path: str, **query: object) -> Any:
        return self.send("GET", path, params=query).json()

    def post(self, path: str, body: dict[str, object] | None = None) -> Any:
        return self.send("POST", path, json=body).json()

    def rows(self, path: str, **query: object) -> Iterator[dict[str, Any]]:
        """All of a list, page by page."""
        for number in count(1):
            page = self.get(path, page=number, page_size=1000, **query)
            yield from page["results"]
            if not page["next"]:
                return
