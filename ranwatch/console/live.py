"""The routes of the live page."""

import gzip
from collections.abc import Callable, Iterable
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ranwatch.console.board import Board
from ranwatch.console.page import render
from ranwatch.console.server import Routes, plain_text
from ranwatch.settings.console import ConsoleSettings


def page_address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def page_routes(board: Board, settings: ConsoleSettings) -> Routes:
    names = {"localhost", settings.external_url.host if settings.external_url else None}

    def route(content_type: str, zipped_body: Callable[[str], bytes]) -> WSGIApplication:
        def answer(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
            if not _meant_for_us(request.get("HTTP_HOST", "localhost"), names):
                advice = "to open the page under this name, set console.external_url"
                return plain_text(start, "421 Misdirected Request", advice)
            body = zipped_body(request["QUERY_STRING"])
            headers = [
                ("Content-Type", content_type),
                ("Cache-Control", "no-store"),
                ("Vary", "Accept-Encoding"),
            ]
            if "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
                headers.append(("Content-Encoding", "gzip"))
            else:
                body = gzip.decompress(body)
            start("200 OK", [*headers, ("X-Content-Type-Options", "nosniff")])
            return [body]

        return answer

    document = cache(lambda: gzip.compress(render(), 1))
    return {
        "/": route("text/html; charset=utf-8", lambda _: document()),
        "/changes": route("application/json", lambda cursor: gzip.compress(board.changes(cursor), 1)),
    }


def _meant_for_us(host_header: str, names: set[str | None]) -> bool:
    """A foreign site that points its own name at this address must not read the network's inventory."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name in names or bool(ip_address(name))
    except ValueError:
        return False
