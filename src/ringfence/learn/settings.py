"""A model's own settings, as `--set name=value` gives them."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec

from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError


class Settings(msgspec.Struct, frozen=True, kw_only=True, tag=True, forbid_unknown_fields=True):
    """None at all. A model that has some subclasses this."""

    manual: ClassVar[str] = "docs/neural.md"

    @classmethod
    def of(cls, given: Mapping[str, Any], model: str) -> Self:
        """Values may be text, as from a command line."""
        values = {str(name).replace("-", "_"): value for name, value in given.items()}
        for name in values.keys() - set(cls.__struct_fields__):
            known = ", ".join(cls.__struct_fields__) or "none"
            raise RingfenceError(f"{model} has no setting '{name}'. Its settings are: {known}.")
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            problem = str(error).replace("$.", "")
            raise RingfenceError(
                f"A setting of {model} is wrong: {problem}. {cls.manual} lists what each takes."
            ) from None

    @property
    def trains_locally(self) -> bool:
        """Whether these settings make the result depend on which bank holds which rows."""
        return False

    def check(self, schema: Schema) -> None:
        """Refuse settings that do not fit these columns."""

    def objection_to_privacy(self) -> str | None:
        """What, in these settings, has no privacy guarantee."""
        return None
