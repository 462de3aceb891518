"""The models that `--model` can name."""

from collections.abc import Callable
from typing import NamedTuple

from ringfence.errors import RingfenceError
from ringfence.learn.boosting.fit import fit_trees
from ringfence.learn.census import Census
from ringfence.learn.logistic.fit import fit_logistic
from ringfence.learn.logistic.settings import LogisticSettings
from ringfence.learn.neural.fit import fit_attention, fit_mlp, fit_relational
from ringfence.learn.neural.private import fit_private_mlp
from ringfence.learn.neural.settings import AttentionSettings, MlpSettings, RelationalSettings
from ringfence.learn.private.fit import fit_private_logistic, fit_private_trees
from ringfence.learn.scorecard.fit import fit_private_scorecard, fit_scorecard
from ringfence.learn.scorecard.settings import ScorecardSettings
from ringfence.learn.settings import Settings
from ringfence.learn.training import Training
from ringfence.models.blend import Blend

# It returns the model, and leaves each row's margin with the row: out of fold, unless private.
Learner = Callable[[Training, Census], Blend]


class Algorithm(NamedTuple):
    exact: Learner
    private: Learner | None
    self_calibrated: bool = False  # true of the exact shared fit, which then stays as it is
    settings: type[Settings] = Settings
    neural: bool = False  # banks train it locally, so the result depends on who holds the rows
    needs_graph: bool = False


ALGORITHMS = {
    "trees": Algorithm(fit_trees, fit_private_trees),
    "logistic": Algorithm(
        fit_logistic, fit_private_logistic, self_calibrated=True, settings=LogisticSettings
    ),
    "scorecard": Algorithm(
        fit_scorecard,
        fit_private_scorecard,
        self_calibrated=True,
        settings=ScorecardSettings,
    ),
    "mlp": Algorithm(fit_mlp, fit_private_mlp, settings=MlpSettings, neural=True),
    "fedgat-dcnn": Algorithm(fit_attention, None, settings=AttentionSettings, neural=True),
    "er-gnn": Algorithm(
        fit_relational, None, settings=RelationalSettings, neural=True, needs_graph=True
    ),
}


def require_algorithm(name: str) -> None:
    if name not in ALGORITHMS:
        raise RingfenceError(f"There is no model {name!r}. Choose from {', '.join(ALGORITHMS)}.")


def private_learner(name: str, settings: Settings | None) -> Learner:
    learner = ALGORITHMS[name].private
    objection = settings.objection_to_privacy() if settings else None
    if learner is None or objection:
        raise RingfenceError(
            f"Across banks, {objection or name} has no privacy guarantee. Add --exact to train it "
            "with masks and no noise, or choose another model."
        )
    return learner
