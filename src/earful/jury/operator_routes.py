"""What the operator's page asks of the server, and the page of the tone that sets a device's level."""

import hmac
import io
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import segno
from fastapi import Body, FastAPI, HTTPException, Query, Response

from earful.jury.export import stored_ratings, write_answers
from earful.jury.headphones import REFERENCE_HZ
from earful.jury.listener_routes import Rate, Render, audio_response
from earful.jury.playback import Playback
from earful.jury.precision import precision
from earful.jury.store import Store
from earful.jury.study import METHODS, Study
from earful.support.web import secret_routes

_LONGEST_LINK = 500
_TONE_TOKEN_DIGITS = 12


def add_operator_routes(
    app: FastAPI, render: Render, study: Study, playback: Playback, store: Store, secret: str, addresses: Sequence[str]
) -> None:
    # The tone's address stays in the history of every device, so it must not give the operator's away.
    tone_token = hmac.new(secret.encode(), b"tone", "sha256").hexdigest()[:_TONE_TOKEN_DIGITS]
    _add_tone_routes(app, render, playback, tone_token)
    routes = secret_routes("/operator", secret)

    @app.get("/operator")
    def closed() -> Response:
        return render("closed.html")

    @routes.get("")
    def page() -> Response:
        return render(
            "operator.html",
            study=study,
            playback=playback,
            scale=METHODS[study.method],
            addresses=addresses,
            tone=f"/tone/{tone_token}",
        )

    @routes.get("/listeners")
    def listeners() -> list[dict[str, Any]]:
        return [
            {
                "name": listener.name,
                "link": None if listener.withdrawn else f"/listen/{listener.token}",
                "consented": listener.trials is not None,
                "ready": listener.ready,
                "answered": listener.answered,
                "total": len(listener.trials or []) or study.trials,
                "last_utc": listener.last_utc,
            }
            for listener in store.listeners()
        ]

    @routes.post("/listeners")
    def invite(count: Annotated[int, Body(embed=True, ge=1, le=500)]) -> list[dict[str, Any]]:
        store.add_listeners(count)
        return listeners()

    @routes.post("/withdraw")
    def withdraw(code: Annotated[str, Body(embed=True)]) -> list[dict[str, Any]]:
        if not (found := [listener for listener in store.listeners() if listener.name == code]):
            raise HTTPException(422)
        store.withdraw(found[0])
        return listeners()

    @lru_cache(maxsize=1)
    def precision_at(progress: tuple[int, ...]) -> list[dict[str, Any]]:
        """`progress` is each listener's number of answers. While it stays the same, so does the result."""
        names = [attribute.name for attribute in study.attributes] if any(progress) else []
        return [{"scale": name} | asdict(precision(stored_ratings(store, name, {}))) for name in names]

    @routes.get("/precision")
    def precisions() -> list[dict[str, Any]]:
        return precision_at(tuple(listener.answered for listener in store.listeners()))

    @routes.get("/qr.svg")
    def qr_code(link: Annotated[str, Query(max_length=_LONGEST_LINK)]) -> Response:
        segno.make_qr(link).save(picture := io.BytesIO(), "svg", scale=8, light="white")
        return Response(picture.getvalue(), media_type="image/svg+xml")

    @routes.get("/ratings.{suffix}")
    def export(suffix: str) -> Response:
        if suffix not in ("csv", "xlsx"):
            raise HTTPException(404)
        with tempfile.TemporaryDirectory() as folder:
            write_answers(store, path := Path(folder, f"ratings.{suffix}"))
            download = {"Content-Disposition": f"attachment; filename={path.name}"}
            return Response(path.read_bytes(), headers=download, media_type="application/octet-stream")

    app.include_router(routes)


def _add_tone_routes(app: FastAPI, render: Render, playback: Playback, secret: str) -> None:
    routes = secret_routes("/tone", secret)

    @routes.get("")
    def page() -> Response:
        return render("tone.html", playback=playback, reference_hz=REFERENCE_HZ)

    @routes.get("/audio")
    def audio(rate: Rate) -> Response:
        return audio_response(playback.reference(rate))

    app.include_router(routes)
