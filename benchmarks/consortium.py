"""Runs between processes, and many banks: `python -m benchmarks.consortium [flare] ...`."""

import subprocess
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import xgboost

import ringfence
from benchmarks.common import CARD, COMMAND, Lines, dealt, free_port, main, tuned_xgboost, written
from ringfence.bank.in_process import InProcess
from ringfence.consortium.kits import Kit
from ringfence.consortium.provisioning import make_kits
from ringfence.data.roles import resolve_roles
from ringfence.privacy.accounting import Budget
from ringfence.workflows.fitting import fit_shared
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress


def start_hosts(stack: ExitStack, folder: Path, banks: dict[str, pl.DataFrame]) -> list[Kit]:
    port = free_port()
    roles = resolve_roles(types=dict.fromkeys(next(iter(banks.values())).columns, "number"))
    kits = make_kits(list(banks), folder / "kits", host="localhost", port=port, roles=roles)
    lines = [["consortium", "start", str(kits[0].folder)]]
    for kit, file in zip(kits[1:], written(banks, folder), strict=True):
        policy = kit.policy_file.read_text().replace("sums = false", "sums = true")
        kit.policy_file.write_text(policy)
        lines.append(["bank", "start", str(kit.folder), "--data", file])
    for line in lines:
        quiet = subprocess.DEVNULL
        process = stack.enter_context(subprocess.Popen(COMMAND + line, stdout=quiet, stderr=quiet))
        stack.callback(process.terminate)
    return kits


def flare() -> Lines:
    """Four bank processes. The exact job's time includes starting them and the coordinator."""
    training, test = (frame.drop(CARD.ignored) for frame in CARD.split(0))
    banks = dealt(training, 4)
    expected = ringfence.train(banks, label=CARD.label, exact=True, compare=False).shared
    types = "\n".join(f'{name} = "number"' for name in expected.feature_names)
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, start = Path(name), time.perf_counter()
        coordinator, bank, *_ = start_hosts(stack, folder, banks)
        for mode, setting in (("exact", "exact = true"), ("private", "epsilon = 1.0")):
            job = folder / "job.toml"
            job.write_text(f'label = "{CARD.label}"\n[types]\n{types}\n[training]\n{setting}')
            line = [*COMMAND, "consortium", "train", str(coordinator.folder), str(job)]
            subprocess.check_output(line)
            taken = time.perf_counter() - start
            asked = bank.ledger.answers(bank.ledger.debits()[-1].run, bank.about.name)
            sent = sum(answer.size for answer in asked) / 1e6
            yield mode, f"{taken:.1f} s, {len(asked)} queries, {sent:.2f} MB from each bank"
            if mode == "exact":
                found = ringfence.load(bank.runs / "latest/shared.model").predict_proba(test)
                same = np.array_equal(found, expected.predict_proba(test))
                yield "the in-process model, bit for bit", str(same)
            start = time.perf_counter()


def recipe() -> Lines:
    """FLARE's own unmasked XGBoost on the same four banks, in its simulator, which has no TLS."""
    if not xgboost.build_info()["USE_FEDERATED"] or find_spec("tensorboard") is None:
        yield "not run", "it needs tensorboard, and the full xgboost in place of xgboost-cpu"
        return
    from nvflare.app_opt.xgboost.histogram_based_v2.csv_data_loader import CSVDataLoader
    from nvflare.app_opt.xgboost.recipes import XGBHorizontalRecipe
    from nvflare.recipe import SimEnv, set_per_site_config

    training = CARD.split(0)[0].select(CARD.label, pl.exclude(CARD.label, CARD.ignored))
    banks, peer = dealt(training, 4), tuned_xgboost()
    settings = {k: v for k, v in peer.get_xgb_params().items() if v is not None} | {"nthread": 1}
    with TemporaryDirectory() as name:
        for bank, frame in banks.items():
            Path(name, bank).mkdir()
            frame.write_csv(Path(name, bank, "train.csv"), include_header=False)
            frame[:1000].write_csv(Path(name, bank, "valid.csv"), include_header=False)
        n_trees, start = peer.n_estimators, time.perf_counter()
        job = XGBHorizontalRecipe("peer", len(banks), n_trees, n_trees, xgb_params=settings)
        set_per_site_config(job, {bank: {"data_loader": CSVDataLoader(name)} for bank in banks})
        job.execute(SimEnv(clients=list(banks), workspace_root=f"{name}/work", log_config="error"))
        taken = time.perf_counter() - start
        finished = any(Path(name).rglob("model.json"))
    yield f"{n_trees} trees", f"{taken:.1f} s" if finished else "it ended without a model"


def rounds() -> Lines:
    """In one process. A round is one query to every bank, and its masked answers."""
    training, _ = CARD.split(0)
    for budget in (None, Budget()):
        plan = Plan(roles=resolve_roles(**CARD.roles), budget=budget)
        for n_banks in (10, 10, 100):  # the first warms up
            intake = take_in(dealt(training, n_banks), plan, None, no_progress)
            federation = InProcess(intake.rows, plan.terms(intake.rows, intake.schema)).federation
            start = time.perf_counter()
            fit_shared(federation, plan)
            taken = (time.perf_counter() - start) / federation.round_trips * 1e3
            what = f"{'private' if budget else 'exact'}, {n_banks} banks"
            yield what, f"{taken:.1f} ms a round, {taken / n_banks:.2f} ms a bank"


if __name__ == "__main__":
    main(flare, recipe, rounds)
