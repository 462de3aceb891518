"""Banks train fraud and credit-risk models together, and no row leaves its bank."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringfence.data.splitting import split
    from ringfence.errors import RingfenceError
    from ringfence.models.model import Model, load
    from ringfence.service.commands import serve, verify
    from ringfence.workflows.compare.run import Comparison, compare
    from ringfence.workflows.evaluate import evaluate
    from ringfence.workflows.export import export
    from ringfence.workflows.run import Run
    from ringfence.workflows.schema.check import check_schema
    from ringfence.workflows.schema.draft import draft_schema
    from ringfence.workflows.schema.mapping_draft import draft_mapping
    from ringfence.workflows.shift.run import shift
    from ringfence.workflows.train import train

__all__ = [
    "Comparison",
    "Model",
    "RingfenceError",
    "Run",
    "check_schema",
    "compare",
    "draft_mapping",
    "draft_schema",
    "evaluate",
    "export",
    "load",
    "serve",
    "shift",
    "split",
    "train",
    "verify",
]

# Each name is imported when first used, so that `ringfence --help` does not wait for Numba.
_HOMES = {
    "Comparison": "workflows.compare.run",
    "Model": "models.model",
    "RingfenceError": "errors",
    "Run": "workflows.run",
    "compare": "workflows.compare.run",
    "check_schema": "workflows.schema.check",
    "draft_mapping": "workflows.schema.mapping_draft",
    "draft_schema": "workflows.schema.draft",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "load": "models.model",
    "serve": "service.commands",
    "shift": "workflows.shift.run",
    "split": "data.splitting",
    "train": "workflows.train",
    "verify": "service.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ringfence' has no attribute {name!r}")
    return getattr(import_module(f"ringfence.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
