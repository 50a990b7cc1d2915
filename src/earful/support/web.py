"""What Earful's servers share: loopback by default, strict headers, and pages with escaped text."""

import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import jinja2
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from earful.support.errors import EarfulError

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Referrer-Policy": "same-origin",  # Links are secrets.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}
_MOST_BODY_BYTES = 1 << 12
_EVERY_INTERFACE = ("0.0.0.0", "::")
# How the names begin of interfaces that lead to containers, virtual machines and VPNs, and not to a room's network.
_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "vmnet", "vmware", "vbox", "virtualbox", "tun", "utun", "wg")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def application(package: str, *, loopback: bool) -> tuple[FastAPI, Callable[..., HTMLResponse]]:
    """An app that serves the scripts and styles in the package's `pages`, and a renderer of its templates there."""
    app = FastAPI(openapi_url=None)
    pages = files(package) / "pages"
    assets = {
        entry.name: entry.read_bytes() for entry in pages.iterdir() if entry.name.rpartition(".")[2] in _MEDIA_TYPES
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "pages"), autoescape=True, undefined=jinja2.StrictUndefined
    )

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        host, length = request.headers.get("host", ""), request.headers.get("content-length", "0")
        # Another site in the same browser could otherwise reach a loopback server by pointing its own name here.
        if loopback and not is_loopback(host.rpartition(":")[0].strip("[]") or host):
            return PlainTextResponse("This server answers on localhost only.", 403)
        if request.method != "GET" and request.headers.get("origin", f"//{host}").partition("//")[2] != host:
            return PlainTextResponse("This request comes from another site.", 403)
        if "transfer-encoding" in request.headers or not length.isdecimal() or int(length) > _MOST_BODY_BYTES:
            return PlainTextResponse("The request is too large.", 413)
        response = await respond(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/assets/{name}")
    def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    @app.get("/favicon.ico")
    def no_icon() -> Response:
        return Response(status_code=204)

    def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
        return HTMLResponse(templates.get_template(template).render(**values), status)

    return app, render


def secret_routes(prefix: str, secret: str) -> APIRouter:
    """Make a router for the routes below `prefix`/`secret`. With another token they do not exist."""

    async def admit(token: str) -> None:
        if not secrets.compare_digest(token.encode(), secret.encode()):
            raise HTTPException(404)

    return APIRouter(prefix=prefix + "/{token}", dependencies=[Depends(admit)])


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A listening socket and its address, so that a port in use is told before anything else."""
    try:
        server = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except (OSError, OverflowError) as error:
        raise EarfulError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from error
    # Connections inherit this. Without it, each small response waits 40 ms for the client's delayed acknowledgement.
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server, _address(socket.gethostname() if host in _EVERY_INTERFACE else host, server.getsockname()[1])


def network_addresses(host: str, port: int) -> list[str]:
    """The addresses at which other devices reach a server that listens on `host`, the likeliest first."""
    if host not in _EVERY_INTERFACE:
        return [] if is_loopback(host) else [_address(host, port)]
    import psutil

    family, states = socket.AF_INET6 if ":" in host else socket.AF_INET, psutil.net_if_stats()
    found = []
    for interface, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if entry.family == family and interface in states and states[interface].isup:
                address = ipaddress.ip_address(entry.address)
                # A browser cannot open a link-local address of IPv6.
                if not (address.is_loopback or (address.is_link_local and family == socket.AF_INET6)):
                    found.append((interface.lower().startswith(_VIRTUAL_INTERFACES), address.is_link_local, address))
    return [_address(str(address), port) for *_, address in sorted(found, key=lambda entry: entry[:2])]


def _address(name: str, port: int) -> str:
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def serve(app: FastAPI, server: socket.socket) -> None:
    """Until interrupted. There is no access log, since it would hold the links."""
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=3)).run(
        [server]
    )
