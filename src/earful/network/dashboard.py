"""The collector's web server: the page, the JSON that it reads, the CSV export and Prometheus's metrics."""

import math
from collections.abc import Awaitable, Callable, Collection
from itertools import chain
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from earful.metrics.catalog import DEFAULT_METRICS, providers, settings_for
from earful.network import health, history, messages, prometheus, views
from earful.network.database import Database, DatabaseError
from earful.network.site import Site
from earful.stream.rows import row_columns
from earful.support import web
from earful.support.errors import EarfulError
from earful.tables.writing import csv_lines

_IDENTITY = ["node", "time", "spool", "sequence", "latitude", "longitude"]


def application(database: Database, token: str | None, site: Site | None = None) -> tuple[FastAPI, str]:
    """Build the app, and give it with the page's path. Without a token it answers on loopback only."""
    app, render = web.application("earful.network", loopback=token is None)
    site = site or Site()
    views.warm_up()
    routes = web.secret_routes("/view", token) if token else APIRouter()

    @routes.get("/")
    def page() -> Response:
        return render("dashboard.html", site=site)

    _add_views(routes, database, site)
    _add_export(routes, database, site)
    app.include_router(routes)
    app.mount("/vendor", StaticFiles(packages=[("earful.network", "pages/vendor")]))

    @app.exception_handler(EarfulError)
    def refuse(request: Request, error: EarfulError) -> Response:
        if isinstance(error, DatabaseError):
            return PlainTextResponse("The database cannot be reached.", 503)
        return PlainTextResponse(str(error), 400)

    if origin := site.tile_origin():

        @app.middleware("http")
        async def allow_tiles(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
            response = await respond(request)
            if policy := response.headers.get("Content-Security-Policy"):
                # Leaflet cancels a tile by giving it an empty picture as a data address.
                response.headers["Content-Security-Policy"] = f"img-src 'self' data: {origin}; {policy}"
            return response

    return app, f"/view/{token}/" if token else "/"


def _add_views(routes: APIRouter, database: Database, site: Site) -> None:
    def chosen_period(since: str, until: str) -> tuple[int, int]:
        return views.period(database, site.time_s(since), site.time_s(until))

    Period = Annotated[tuple[int, int], Depends(chosen_period)]

    @routes.get("/nodes")
    def nodes() -> Response:
        return _json(health.network(database))

    @routes.get("/metrics")
    def metrics() -> Response:
        return Response(prometheus.exposition(health.network(database)), media_type=prometheus.MEDIA_TYPE)

    @routes.get("/ranking")
    def ranking(period: Period) -> Response:
        return _json(views.ranking(database, *period))

    @routes.get("/series")
    def series(node: str, period: Period) -> Response:
        return _json(views.series(database, messages.valid_name(node), *period))

    @routes.get("/figures")
    def figures(
        node: str, period: Period, threshold_db: Annotated[float | None, Query(ge=0, le=140)] = None
    ) -> Response:
        return _json(views.figures(database, site, messages.valid_name(node), *period, threshold_db))

    @routes.get("/calendar")
    def calendar(node: str, period: Period) -> Response:
        return _json(views.calendar(database, site, messages.valid_name(node), *period))


def _add_export(routes: APIRouter, database: Database, site: Site) -> None:
    @routes.get("/readings.csv")
    def export(node: Annotated[list[str] | None, Query()] = None, since: str = "", until: str = "") -> Response:
        since_s, until_s = site.time_s(since) if since else 0, site.time_s(until) if until else math.inf
        if database.about()["upgrading"]:
            return PlainTextResponse("The database is being upgraded. An export would lack readings until then.", 503)
        names = [messages.valid_name(name) for name in node] if node else history.node_names(database)
        columns = _export_columns(history.measured_columns(database))
        blank = dict.fromkeys(columns)
        readings = chain.from_iterable(history.readings(database, name, since_s, until_s) for name in names)
        lines = csv_lines(columns, (blank | reading for reading in readings))
        download = {"Content-Disposition": "attachment; filename=readings.csv"}
        return StreamingResponse(lines, headers=download, media_type="text/csv")


def _export_columns(measured: Collection[str]) -> list[str]:
    """List the default columns, and all of each metric that a node has sent. Those may be text, or always empty."""
    of_metrics = row_columns(settings_for([*DEFAULT_METRICS, *providers(measured)], every=1))
    return list(dict.fromkeys([*_IDENTITY, *(column.name for column in of_metrics), *measured]))


def _json(content: Any) -> Response:
    """FastAPI's own encoder would take longer than the queries."""
    return Response(msgspec.json.encode(content), media_type="application/json")
