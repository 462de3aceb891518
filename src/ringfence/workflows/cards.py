"""What a run does besides, when its model is a scorecard. For other models, these do nothing."""

import msgspec
import polars as pl

from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.learn.blending import Blended
from ringfence.learn.scorecard.merging import one_card
from ringfence.learn.scorecard.settings import ScorecardSettings
from ringfence.models.file import Contents
from ringfence.models.scorecard.card import Names
from ringfence.models.scorecard.names import category_names, named
from ringfence.models.scorecard.rounding import to_card
from ringfence.workflows.plan import Plan


def names_for_card(frame: pl.DataFrame, schema: Schema, plan: Plan) -> dict[int, Names]:
    wanted = isinstance(plan.checked_settings(), ScorecardSettings)
    return category_names(frame, schema) if wanted else {}


def as_one_card(blended: Blended, rows: Rows, schema: Schema, plan: Plan) -> Blended:
    settings = plan.checked_settings()
    if not isinstance(settings, ScorecardSettings) or len(blended.blend.parts) < 2:
        return blended
    return blended._replace(blend=one_card(blended.blend, rows, schema, settings))


def in_points(contents: Contents, plan: Plan, names: dict[int, Names]) -> Contents:
    """Only a bank's own model may be given `names`, which are text from its rows."""
    if not isinstance(settings := plan.checked_settings(), ScorecardSettings):
        return contents
    card = named(to_card(contents.blend, settings.scaling), names)
    return msgspec.structs.replace(contents, card=card, blend=card.blend())
