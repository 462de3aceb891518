"""Features from earlier payments, with the same values in training, in files and live."""

from ringfence.data.history.batch import history_values
from ringfence.data.history.features import NAMES, from_named, history_features, places, to_named
from ringfence.data.history.live import History
from ringfence.data.history.memory import Mark

__all__ = [
    "NAMES",
    "History",
    "Mark",
    "from_named",
    "history_features",
    "history_values",
    "places",
    "to_named",
]
