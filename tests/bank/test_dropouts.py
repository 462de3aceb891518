from functools import partial

import pytest
from sklearn.metrics import roc_auc_score
from tables import dealt, payments, runner_for

from ringfence.bank import in_process
from ringfence.bank.coordinator import Coordinator
from ringfence.bank.in_process import Wire
from ringfence.data.roles import Roles
from ringfence.workflows.fitting import fit_shared
from ringfence.workflows.plan import Plan

BANKS = dealt(payments(8000), 4)


@pytest.mark.parametrize("lost_at", [0, 2, 6, 66])  # 66 is the last sum
def test_a_private_run_goes_on_without_a_bank_and_stays_within_its_budget(lost_at, monkeypatch):
    deliver, sent = Wire.deliver, []

    def lossy(self, messages):
        sent.append(messages)
        answers = deliver(self, messages)
        return {b: a for b, a in answers.items() if b != "bank-04" or len(sent) <= lost_at}

    monkeypatch.setattr(Wire, "deliver", lossy)
    monkeypatch.setattr(in_process, "Coordinator", partial(Coordinator, reserve=0.01))
    runner = runner_for(BANKS)
    federation = runner.federation
    before = federation.noise(0.5)
    found = fit_shared(federation, Plan(roles=Roles(label="fraud"), model="logistic"))

    assert found.protection.dropped == ("bank-04",)
    asked = runner.answered["bank-01"]
    assert asked[lost_at].query == asked[lost_at + 1].query
    assert "bank-04" not in asked[lost_at + 1].roster
    assert 0.98 < sum(answer.spend for answer in asked) <= 1 + 1e-9
    assert federation.noise(0.5) > before
    assert roc_auc_score(BANKS["bank-01"]["fraud"], runner.margins()["bank-01"]) > 0.75
