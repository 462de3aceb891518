from types import SimpleNamespace

import msgspec
import pytest
from servers import Server

import ringfence
from ringfence.data.simulator import ROLES, simulate


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run's folder, a history file, and the later payments as a table and as records."""
    folder = tmp_path_factory.mktemp("trained")
    payments = simulate(n_banks=3, n_payments=5000, days=30, seed=1)
    earlier, later = payments.head(4700), payments.tail(300).drop("is_fraud", "scenario")
    banks = {name: earlier.filter(bank=name) for name in earlier["bank"].unique().sort()}
    run = ringfence.train(banks, out=folder, exact=True, **msgspec.structs.asdict(ROLES))
    earlier.write_parquet(folder / "earlier.parquet")
    return SimpleNamespace(
        run=run,
        folder=folder,
        model=folder / "bank-01.model",
        history=folder / "earlier.parquet",
        later=later,
        records=msgspec.to_builtins(later.to_dicts()),
    )


@pytest.fixture(scope="session")
def server(trained, tmp_path_factory):
    """Shared by the tests that leave its release alone. Each uses accounts of its own."""
    with Server(tmp_path_factory.mktemp("server"), trained.model) as started:
        yield started
    assert "Traceback" not in started.output


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()
