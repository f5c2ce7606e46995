"""Requests to the API, with its refusals as exceptions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import TypeAlias, TypeVar

import msgspec
import requests
from requests.adapters import HTTPAdapter, Retry
from requests_toolbelt import MultipartEncoderMonitor

from cytocore.json_values import Json

Answer = TypeVar("Answer")
Filter: TypeAlias = str | int | float | Sequence[str | int] | None  # a value in a query string

TIMEOUTS = (10, 600)  # seconds to connect, and between an answer's bytes
# Reads outlast a restart of the site and a minute's rate limit. Writes are never sent twice unasked.
RETRIES = Retry(total=8, connect=3, backoff_factor=0.5, status_forcelist=[429, 502, 503, 504], allowed_methods=["GET"])


class ApiError(Exception):
    """The site refused a request. `problems` holds each one's `field`, `code` and `message`."""

    def __init__(self, status: int, problems: list[dict[str, str | None]]) -> None:
        self.status, self.problems = status, problems
        lines = [f"{each['field']}: {each['message']}" if each["field"] else str(each["message"]) for each in problems]
        super().__init__(" ".join(lines) or f"The site answered with status {status}.")


class _Page(msgspec.Struct):
    results: list[object]
    next: str | None


class Connection:
    def __init__(self, url: str, token: str) -> None:
        self.site = url.rstrip("/").removesuffix("/api/v1")
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Token {token}"
        self.session.mount(self.site, HTTPAdapter(max_retries=RETRIES))

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Filter] | None = None,
        body: Json = None,
        files: MultipartEncoderMonitor | None = None,
    ) -> bytes:
        response = self.session.request(
            method,
            f"{self.site}/api/v1/{path}",
            params=query,
            json=body,
            data=files,
            headers={"Content-Type": files.content_type} if files else None,
            timeout=TIMEOUTS,
        )
        if not response.ok:
            is_ours = response.headers.get("Content-Type") == "application/json"  # a proxy's refusal is a page
            raise ApiError(response.status_code, response.json().get("errors", []) if is_ours else [])
        return response.content

    def get(self, path: str, kind: type[Answer], /, **query: Filter) -> Answer:
        return msgspec.json.decode(self.send("GET", path, query=query), type=kind)

    def post(self, path: str, kind: type[Answer], body: Json = None) -> Answer:
        return msgspec.json.decode(self.send("POST", path, body=body), type=kind)

    def rows(self, path: str, kind: type[Answer], /, **query: Filter) -> Iterator[Answer]:
        """All of a list, page by page."""
        for number in count(1):
            page = self.get(path, _Page, page=number, page_size=1000, **query)
            for row in page.results:
                yield msgspec.convert(row, kind)
            if not page.next:
                return
