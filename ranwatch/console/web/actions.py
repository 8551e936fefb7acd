"""The routes by which the page acknowledges, dismisses and plans maintenance.

The page has no login. So by default it writes only for a browser on this machine, and never for another site
that is open in that browser.
"""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from ipaddress import ip_address
from typing import Annotated, Protocol, TypeVar
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from ranwatch.console.server import Routes
from ranwatch.console.web.state import PageState
from ranwatch.core.errors import InputError
from ranwatch.core.feedback import Action, Feedback
from ranwatch.core.settings.console import ConsoleSettings
from ranwatch.formats.times import LATEST_MS
from ranwatch.streams.incidents.maintenance import Maintenance, Scope

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
Body = TypeVar("Body", bound=msgspec.Struct)


class OperatorInput(Protocol):
    """Where the page's writes go: to Kafka, or into the demo. Its methods raise InputError."""

    def now_ms(self) -> int: ...

    def send_feedback(self, feedback: Feedback) -> None: ...

    def start_maintenance(self, maintenance: Maintenance) -> None: ...

    def end_maintenance(self, scope: Scope, name: str) -> object: ...


class _FeedbackBody(msgspec.Struct):
    id: str
    note: str = ""


class _TargetBody(msgspec.Struct):
    scope: Scope
    name: str


class _MaintenanceBody(_TargetBody):
    length_ms: int
    start_ms: Annotated[int, msgspec.Meta(ge=0, le=LATEST_MS)] | None = None
    reason: str = ""


def action_routes(state: PageState, writer: OperatorInput, settings: ConsoleSettings, host: str) -> Routes:
    """`host` is the address that the server listens on."""

    def give(action: Action, body: _FeedbackBody) -> str:
        writer.send_feedback(state.feedback(action, body.id, body.note, datetime.now(UTC)))
        return "Dismissed." if action == "dismiss" else "Acknowledged."

    def plan(body: _MaintenanceBody) -> str:
        start_ms = writer.now_ms() if body.start_ms is None else body.start_ms
        entry = Maintenance(body.scope, body.name, start_ms, start_ms + body.length_ms, body.reason).checked()
        writer.start_maintenance(entry)
        cells = state.inventory.latest
        count = entry.cell_count(cells)
        return entry.warning(cells) or f"Planned for {count:,} {'cell' if count == 1 else 'cells'}."

    def end(body: _TargetBody) -> str:
        writer.end_maintenance(body.scope, body.name)
        return "Ended."

    def post(name: str, shape: type[Body], act: Callable[[Body], str]) -> web.RouteDef:
        async def answer(request: web.Request) -> web.Response:
            if refusal := _why_read_only(request, settings, host) or _why_foreign(request, settings):
                return web.Response(status=403, text=refusal)
            try:
                body = msgspec.json.decode(await request.read(), type=shape)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise InputError(f"the request cannot be used: {error}") from None
            return web.Response(text=await asyncio.to_thread(act, body))

        return web.post(f"/actions/{name}", answer)

    async def permission(request: web.Request) -> web.Response:
        return web.json_response({"refusal": _why_read_only(request, settings, host)})

    return [
        web.get("/actions", permission),
        post("ack", _FeedbackBody, partial(give, "ack")),
        post("dismiss", _FeedbackBody, partial(give, "dismiss")),
        post("maintenance", _MaintenanceBody, plan),
        post("end-maintenance", _TargetBody, end),
    ]


def _why_read_only(request: web.Request, settings: ConsoleSettings, host: str) -> str:
    if settings.page_writes is not None:
        return "" if settings.page_writes else "The page is read-only, since console.page_writes is false."
    names = (host, settings.public_name or host, urlsplit(f"//{request.host}").hostname or "")
    if all(map(_is_loopback, names)) and not any(name in request.headers for name in _PROXY_HEADERS):
        return ""
    return "The page is read-only, since others can reach it and it has no login; see console.page_writes."


def _why_foreign(request: web.Request, settings: ConsoleSettings) -> str:
    """A browser sends JSON to another site only if that site agrees first, which this one never does."""
    own_hosts = {request.host, urlsplit(str(settings.external_url or f"//{request.host}")).netloc}
    origin = request.headers.get("Origin")
    if request.content_type != "application/json":
        return "A write must be sent as application/json."
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin" or (
        origin is not None and origin.partition("://")[2] not in own_hosts
    ):
        return "Only the page itself may write. Behind a proxy, set console.external_url."
    return ""


def _is_loopback(name: str) -> bool:
    try:
        return name.lower() == "localhost" or ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False
