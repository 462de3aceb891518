"""The routes that make and revoke keys."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Request, Response

from ringfence.service.api.common import (
    Administrator,
    AnyHolder,
    TheService,
    documented,
    read_json,
    reply,
)
from ringfence.service.keys import VARIABLE, Holder, KeyChange, Rate, Role
from ringfence.service.problems import ConflictError, NotFoundError

router = APIRouter(prefix="/v1", tags=["Keys"])


class NewKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.@ -]{0,63}$")]
    role: Role
    rate: Rate | None = None


class IssuedKey(Holder, frozen=True, kw_only=True):
    key: str


@router.get("/me", **documented(Holder))
async def who_am_i(holder: AnyHolder) -> Response:
    """The name and role of this key."""
    return reply(holder)


@router.get("/keys", **documented(list[Holder]))
async def list_keys(service: TheService, _: Administrator) -> Response:
    """The keys' names, roles and rates."""
    return reply(list(service.state.keys.holders.values()))


@router.post("/keys", **documented(IssuedKey, NewKey))
async def issue_key(request: Request, service: TheService, holder: Administrator) -> Response:
    """Make a key. It is shown this once."""
    wanted = await read_json(request, NewKey)
    name = service.state.cards.mask(wanted.name.strip())
    async with service.journal.turn() as state:
        if name in state.keys.holders:
            raise ConflictError("A key has this name already. Revoke it, or choose another name.")
        key, change = state.keys.issue(Holder(name, wanted.role, wanted.rate))
        await service.journal.change_key(change, holder.name)
    return reply(IssuedKey(name, wanted.role, wanted.rate, key=key))


@router.delete("/keys/{name}", **documented(Holder))
async def revoke_key(name: str, service: TheService, holder: Administrator) -> Response:
    """Revoke a key at once, for its open streams too."""
    async with service.journal.turn() as state:
        if (revoked := state.keys.holders.get(name)) is None:
            raise NotFoundError("No key has this name. GET /v1/keys lists them.")
        if name in state.keys.fixed:
            raise ConflictError(f"This key comes from {VARIABLE}. Change that, and restart.")
        if name == holder.name:
            raise ConflictError("A key cannot revoke itself. Use another administrator's key.")
        await service.journal.change_key(KeyChange(revoked, None), holder.name)
    return reply(revoked)
