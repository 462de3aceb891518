import pytest
from tables import dealt, payments

import ringfence
from ringfence.learn.catalog import ALGORITHMS


@pytest.fixture(scope="session")
def runs():
    banks = dealt(payments(6000), 2)
    return {
        (model, mode): ringfence.train(banks, label="fraud", model=model, compare=False, **options)
        for model in ALGORITHMS
        for mode, options in (("exact", {"exact": True}), ("private", {"epsilon": 8}))
    }


@pytest.fixture(params=[(m, mode) for m in ALGORITHMS for mode in ("exact", "private")], ids=str)
def model(request, runs):
    """A bank's blend, which holds every form that its algorithm makes."""
    return runs[request.param].models["bank-01"]
