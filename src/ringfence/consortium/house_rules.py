"""A bank's policy file: the limits of `Policy`, and whom and what the bank lets into a run."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from ringfence.bank.policy import Policy
from ringfence.bank.refusals import Reason, RefusalError
from ringfence.data.formats.toml_files import quoted, read_toml
from ringfence.data.graph.averages import with_relations
from ringfence.data.inference import declared_schema
from ringfence.data.roles import Roles, fold
from ringfence.data.schema import Relations
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms

_TEMPLATE = """\
# What {bank} allows. It is checked here, at the bank, at the start of each run.

# The columns that a job may name, the label among them.
columns = {columns}

most_epsilon_a_run = 1.0
most_delta_a_run = 1e-6
most_epsilon_in_total = 5.0

# Exact answers have no noise, so nothing limits what they imply about the rows.
allow_exact_sums = false
allow_exact_single_answers = false

# The strategies fedfomo and apple pass this bank's model to the other banks.
allow_model_to_peers = false

fewest_members = {fewest}
fewest_colluders = 1

# A job may give these two roles to the columns named here, and to no others. With an account
# column, private runs must protect whole accounts.
{account}
{time}

# The banks that this one trusts. Confirm each key with that bank itself, not with the operator.
[members]
{members}
"""


class HouseRules(Policy, frozen=True, kw_only=True):
    columns: tuple[str, ...] = ()
    account: str | None = None
    time: str | None = None
    time_unit: float = 1.0  # seconds in one step of that column, if it is a number
    members: dict[str, str] = msgspec.field(
        default_factory=dict
    )  # each one's identity, in hexadecimal

    def identities(self) -> dict[str, bytes]:
        return {bank: bytes.fromhex(identity) for bank, identity in self.members.items()}

    def admit(self, bank: str, terms: Terms) -> None:
        roles = terms.schema.roles
        if reason := self.objection_to_run(terms):
            raise RefusalError(bank, reason)
        if bank not in terms.banks or not set(terms.banks) <= self.members.keys():
            raise RefusalError(bank, Reason.MEMBERS)
        # Worked out again, or a feature that mixes accounts could be passed off as harmless.
        if with_relations(declared_schema(roles), terms.schema.relations) != terms.schema:
            raise RefusalError(bank, Reason.MALFORMED)
        offered = {fold(name) for name in self.columns}
        named = named_columns(roles, terms.schema.relations)
        if withheld := [name for name in named if fold(name) not in offered]:
            raise RefusalError(bank, Reason.COLUMNS, withheld)
        if not self._roles_fit(roles, private=terms.budget is not None):
            raise RefusalError(bank, Reason.ROLES)

    def _roles_fit(self, roles: Roles, *, private: bool) -> bool:
        """The ledger adds up by these two columns, so they cannot be the coordinator's to choose.

        Nor can the unit of time, or whether a value overflows as a time would give it away.
        """
        account, time = (fold(name or "") for name in (roles.account, roles.time))
        return (account == fold(self.account or "") or not (account or private)) and (
            not time or (time, roles.time_unit) == (fold(self.time or ""), self.time_unit)
        )


def named_columns(roles: Roles, relations: Relations | None = None) -> list[str]:
    links = relations.links if relations else ()
    return list(dict.fromkeys((*roles.columns().values(), *roles.declared(), *links)))


def read_rules(path: Path) -> HouseRules:
    try:
        rules = msgspec.convert(read_toml(path), HouseRules)
        rules.identities()
    except (ValueError, msgspec.DecodeError) as error:
        raise RingfenceError(f"Cannot use the policy {path}: {error}. Correct it.") from None
    caps = (rules.most_epsilon_a_run, rules.most_delta_a_run, rules.most_epsilon_in_total)
    if not all(cap is not None and cap >= 0 for cap in caps):  # NaN would pass every test later
        raise RingfenceError(f"The limits on ε and δ in {path} must be 0 or more. Correct them.")
    return rules


def draft_rules(bank: str, members: Mapping[str, bytes], roles: Roles) -> str:
    """A policy that lets in a job with these roles, for the bank to review."""

    def setting(key: str, column: str | None) -> str:
        return f"{key} = {quoted(column)}" if column else f'# {key} = "{key}"'

    unit = f"\ntime_unit = {roles.time_unit}" if roles.time_unit != 1 else ""
    return _TEMPLATE.format(
        bank=bank,
        columns=quoted(named_columns(roles)),
        fewest=min(len(members), 3),
        account=setting("account", roles.account),
        time=setting("time", roles.time) + unit,
        members="\n".join(f'{name} = "{identity.hex()}"' for name, identity in members.items()),
    )
