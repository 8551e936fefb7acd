"""The read-only HTTP server behind metrics, health checks and the web page."""

import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.registry import Collector

from ranwatch.console.metrics import SnapshotCollector
from ranwatch.errors import InputError
from ranwatch.streams.reports import Snapshot

Routes = Mapping[str, WSGIApplication]


class CannotListen(InputError):
    """The port is taken, or the address is not this machine's."""


class _Handler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, *_: object) -> None:
        """Scrapes and polls would drown the alerts."""


def plain_text(start: StartResponse, status: str, text: str) -> list[bytes]:
    start(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{text}\n".encode()]


def service_routes(
    collectors: Iterable[Collector], healthy: Callable[[], bool], ready: Callable[[], bool]
) -> Routes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    for collector in collectors:
        registry.register(collector)

    def probe(check: Callable[[], bool], trouble: str) -> WSGIApplication:
        return lambda _, start: (
            plain_text(start, "200 OK", "ok")
            if check()
            else plain_text(start, "503 Service Unavailable", trouble)
        )

    return {
        "/metrics": make_wsgi_app(registry),
        "/healthz": probe(healthy, "not healthy"),
        "/readyz": probe(ready, "not ready"),
    }


@contextmanager
def serve(host: str, port: int, routes: Routes) -> Iterator[int]:
    """Serve from a thread. Yields the bound port, which the system chooses if `port` is 0."""

    class Server(ThreadingMixIn, WSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        daemon_threads = True
        request_queue_size = 64

        def handle_error(self, *_: object) -> None:
            """Only a client that stalls or hangs up gets here; wsgiref reports the routes' own errors."""

    def dispatch(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        route = routes.get(request["PATH_INFO"])
        if route is None:
            return plain_text(start, "404 Not Found", f"not found; try {', '.join(routes)}")
        if request["REQUEST_METHOD"] != "GET":
            start("405 Method Not Allowed", [("Allow", "GET")])
            return []
        return route(request, start)

    try:
        server = Server((host, port), _Handler)
    except OSError as error:
        raise CannotListen(
            f"cannot serve on {host}:{port}: {error.strerror}; choose another --port or --host"
        ) from None
    server.set_app(dispatch)
    with server:
        Thread(target=server.serve_forever, args=(0.2,), name="http", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def serve_service(
    host: str,
    port: int,
    snapshot: Callable[[], Snapshot],
    healthy: Callable[[], bool],
    ready: Callable[[], bool],
) -> Iterator[int]:
    """Serve /metrics, /healthz and /readyz. The three functions are called from other threads."""
    with serve(host, port, service_routes([SnapshotCollector(snapshot)], healthy, ready)) as bound:
        yield bound
