from itertools import product

import pytest
from tables import PRIVATE_MODELS, brief, dealt, payments

import ringfence

KINDS = [("fedgat-dcnn", "exact"), *product(PRIVATE_MODELS, ("exact", "private"))]


@pytest.fixture(scope="session")
def runs():
    banks = dealt(payments(6000), 2)
    options = {"exact": {"exact": True}, "private": {"epsilon": 8}}
    return {
        (model, mode): ringfence.train(
            banks, label="fraud", model=model, compare=False, **brief(model), **options[mode]
        )
        for model, mode in KINDS
    }


@pytest.fixture(params=KINDS, ids=str)
def model(request, runs):
    """A bank's blend, which holds every form that its algorithm makes."""
    return runs[request.param].models["bank-01"]
