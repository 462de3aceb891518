"""The routes of an analyst's day: search, alerts, the review queue and verdicts."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, BeforeValidator, Field

from ringfence.service import export, limits, replay, reviews
from ringfence.service.api.common import (
    Analyst,
    AnyHolder,
    TheService,
    documented,
    read_json,
    reply,
)
from ringfence.service.payments import searchable
from ringfence.service.problems import TooLargeError
from ringfence.service.service import Service
from ringfence.service.store.search import Page, search

router = APIRouter(prefix="/v1", tags=["Reviewing"])

Labels: Any = reviews.Label | list[reviews.Label]

_HOW_TO_LABEL = 'Send {"id": ..., "label": "fraud" or "genuine"}, or a list of those'


# By itself, pydantic would read 20260302 as seconds since 1970.
Moment = Annotated[datetime, BeforeValidator(datetime.fromisoformat)]


class Filters(BaseModel, extra="forbid"):  # or a misspelt filter would match everything
    id: str | None = None
    account: str | None = None
    counterparty: str | None = None
    bank: str | None = None
    decided_by: str | None = None
    action: Literal["approve", "review", "block", "block_and_alert"] | None = None
    status: Literal["open", "fraud", "genuine"] | None = None
    min_risk: Annotated[int, Field(ge=0, le=100)] = 0
    since: Moment | None = None
    until: Moment | None = None
    before: Annotated[int | None, Field(ge=0, le=2**62, description="A page's `next`.")] = None
    limit: Annotated[int, Field(ge=1, le=limits.PAGE_ROWS)] = 50


Filtered = Annotated[Filters, Query()]


class LabelsStored(msgspec.Struct, frozen=True):
    received: int
    changed: int


def _search(service: Service, filters: Filters, **fixed: str) -> Response:
    state, given = service.state, dict[str, Any](filters.model_dump(), **fixed)
    bounds = {name: given.pop(name) for name in ("min_risk", "since", "until", "before", "limit")}
    equal = {name: searchable(state.cards.mask(value)) for name, value in given.items() if value}
    with state.database.reading() as connection:
        return reply(search(connection, equal, **bounds))


@router.get("/decisions", **documented(Page))
def search_decisions(service: TheService, _: Analyst, filters: Filtered) -> Response:
    """Decisions that match every filter, newest first. A card number finds its token."""
    return _search(service, filters)


@router.get("/alerts", **documented(Page))
def alerts(service: TheService, _: Analyst, filters: Filtered) -> Response:
    """Decisions with a risk of 80 or more."""
    return _search(service, filters, action="block_and_alert")


@router.get("/reviews", **documented(Page))
def review_queue(service: TheService, _: Analyst, filters: Filtered) -> Response:
    """Decisions that were not approved, and have no verdict yet."""
    return _search(service, filters, status="open")


@router.get("/reviews/export", **documented(str, media="text/csv"))
def export_reviews(service: TheService, _: Analyst, unlabelled: bool = False) -> Response:
    """A CSV file to train on. `unlabelled` adds the other payments, which history features need."""
    return StreamingResponse(
        export.training_file(service.state, with_unlabelled=unlabelled),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="reviewed.csv"'},
    )


@router.get("/decisions/{id:path}", **documented(reviews.Case))
def get_decision(id: str, service: TheService, _: AnyHolder) -> Response:
    """A decision as it was answered, with its inputs, history values and labels."""
    return reply(reviews.case(service.state, id))


@router.get("/replays/{id:path}", **documented(replay.Replay))
def replay_decision(id: str, service: TheService, _: Analyst) -> Response:
    """Decide again from the stored inputs, with the model and engines of that time."""
    return reply(replay.replay(service.state, id))


@router.post("/labels", **documented(LabelsStored, Labels))
async def add_labels(request: Request, service: TheService, holder: Analyst) -> Response:
    """One verdict, or a list. A later verdict replaces an earlier one, and the log keeps both."""
    given = await read_json(request, Labels, limits.BATCH_BYTES, remedy=_HOW_TO_LABEL)
    labels = given if isinstance(given, list) else [given]
    if len(labels) > limits.BATCH_ROWS:
        raise TooLargeError(f"A request may have {limits.BATCH_ROWS} labels. Split it.")
    changed = await reviews.record_labels(service, labels, holder.name)
    return reply(LabelsStored(len(labels), changed))
