"""Which fields the model, the engines and history read as the time, the amount and the parties."""

import msgspec

from ringfence.data.roles import Roles, fold
from ringfence.decide.engines import Engines
from ringfence.decide.facts import NUMBERS
from ringfence.decide.settings import Settings
from ringfence.models.model import Model

HISTORY_ROLES = ("time", "amount", "account", "counterparty")


def same_parties(first: Roles, second: Roles) -> bool:
    """Whether history that was kept with one set of roles also serves the other."""
    return first.time_unit == second.time_unit and all(
        fold(getattr(first, role) or "") == fold(getattr(second, role) or "")
        for role in HISTORY_ROLES
    )


def following(model: Model, settings: Settings) -> Settings:
    """Where the engine file keeps a default name, the engines read the model's column."""
    roles = model.schema.roles
    fields = {field: model.mapping.agreed_name(name) for field, name in settings.fields.items()}
    for role in HISTORY_ROLES:
        name, taken = getattr(roles, role), {fold(name) for name in fields.values()}
        if name and fields[role] == role and fold(name) not in taken:
            fields[role] = name
    # A column of categories, such as bands of income, is not the number that engines mean.
    categories = {fold(f.name) for f in model.schema.features if f.kind == "category"}
    categories -= set(map(fold, roles.intervals))
    for field in NUMBERS:
        if fold(fields[field]) in categories:
            fields[field] += " (as a number)"
    same_clock = roles.time is not None and fold(roles.time) == fold(fields["time"])
    unit = roles.time_unit if same_clock else settings.time_unit
    return msgspec.structs.replace(settings, fields=fields, time_unit=unit)


def history_roles(engines: Engines, model: Model | None) -> Roles:
    """The model's, so that it scores as it does on a file. The engines' fill the gaps."""
    own = model.schema.roles if model else Roles()
    names = {role: name for role in HISTORY_ROLES if (name := getattr(own, role))}
    taken = {fold(name) for name in names.values()}
    spare = {
        role: name for role, name in engines.roles.columns().items() if fold(name) not in taken
    }
    return msgspec.structs.replace(
        Roles(),
        **(spare | names),
        label="(verdict)",  # verdicts come through the API, never in a payment
        label_delay=own.label_delay,
        time_unit=own.time_unit if own.time else engines.roles.time_unit,
    )
