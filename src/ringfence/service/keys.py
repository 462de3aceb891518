"""API keys and their roles. The store holds only a keyed hash of each."""

import secrets
from typing import Annotated, Literal

import msgspec

from ringfence.service.problems import ForbiddenError, UnauthorisedError
from ringfence.service.rates import Allowance
from ringfence.service.vault import Vault

Role = Literal["scorer", "analyst", "administrator"]
Rate = Annotated[int, msgspec.Meta(ge=1, le=10**6, description="Requests or payments a second.")]

VARIABLE = "RINGFENCE_API_KEY"
ADMINISTRATOR = "administrator"  # the name of the first key


class Holder(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    rate: Rate | None = None

    def may(self, *roles: Role) -> bool:
        return self.role in roles or self.role == "administrator"

    def require(self, *roles: Role) -> "Holder":
        if not self.may(*roles):
            needed = " or ".join(dict.fromkeys((*roles, "administrator")))
            raise ForbiddenError(f"This key has the {self.role} role. Use one with {needed}.")
        return self


class KeyChange(msgspec.Struct, frozen=True):
    """The body of a key's event."""

    holder: Holder
    digest: bytes | None  # None revokes the key


class Keyring:
    """`from_environment` takes the place of the stored key named "administrator"."""

    def __init__(self, vault: Vault, from_environment: bytes | None) -> None:
        self._vault = vault
        self._holders: dict[bytes, Holder] = {}
        self._allowances: dict[Holder, Allowance] = {}
        self.fixed = {ADMINISTRATOR} if from_environment else set()
        if from_environment:
            self._holders[self._digest(from_environment)] = Holder(ADMINISTRATOR, "administrator")

    @property
    def holders(self) -> dict[str, Holder]:
        return {holder.name: holder for holder in self._holders.values()}

    def identify(self, key: bytes) -> Holder:
        # How long a lookup takes tells nothing, as no one else can compute the digest.
        if (holder := self._holders.get(self._digest(key))) is None:
            raise UnauthorisedError("Send a valid key in the header `Authorization: Bearer KEY`.")
        return holder

    def admit(self, key: bytes, *roles: Role) -> Holder:
        """The holder of a key that has one of the roles, and has kept to its rate."""
        holder = self.identify(key)
        if holder.rate:
            self._allowances[holder].admit()
        return holder.require(*roles)

    def charge(self, holder: Holder, more: int) -> None:
        """For a request that held more than one payment."""
        if allowance := self._allowances.get(holder):
            allowance.charge(more)

    def issue(self, holder: Holder) -> tuple[str, KeyChange]:
        """A new key, which works once its change is applied."""
        key = f"rf_{secrets.token_urlsafe(32)}"
        return key, KeyChange(holder, self._digest(key.encode()))

    def apply(self, *changes: KeyChange) -> None:
        """All at once, so that no request meets a key that a later change revokes."""
        latest = {c.holder.name: c for c in changes if c.holder.name not in self.fixed}
        kept = {d: holder for d, holder in self._holders.items() if holder.name not in latest}
        holders = kept | {c.digest: c.holder for c in latest.values() if c.digest}
        self._allowances |= {
            holder: Allowance(holder.rate)
            for holder in holders.values()
            if holder.rate and holder not in self._allowances
        }
        self._holders = holders

    def _digest(self, key: bytes) -> bytes:
        return self._vault.mac("key", key)
