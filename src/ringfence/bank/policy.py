"""What a bank lets a run do. It is checked at the bank, whatever the coordinator says."""

import msgspec

from ringfence.bank.refusals import Reason
from ringfence.federation.terms import Roster, Terms
from ringfence.privacy.accounting import LARGEST_EPSILON


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    most_epsilon_a_run: float = 1.0
    most_delta_a_run: float = 1e-6
    most_epsilon_in_total: float | None = 5.0
    allow_exact_sums: bool = False
    allow_exact_single_answers: bool = False
    allow_model_to_peers: bool = False
    fewest_members: int = 2
    fewest_colluders: int = 1

    def objection_to_run(self, terms: Terms) -> Reason | None:
        if terms.colluders < self.fewest_colluders:
            return Reason.COLLUDERS
        if terms.budget is None:
            if not self.allow_exact_sums:
                return Reason.EXACT
        elif not (
            terms.budget.epsilon <= self.most_epsilon_a_run
            and terms.budget.delta <= self.most_delta_a_run
        ):
            return Reason.EPSILON
        return self.objection_to_answer(terms, terms.banks, sealed=False) or (
            None if terms.rule == "sum" else self.objection_to_answer(terms, (), sealed=True)
        )

    def objection_to_answer(self, terms: Terms, roster: Roster, *, sealed: bool) -> Reason | None:
        members = set(roster)
        fit = self.fewest_members <= len(members) == len(roster) and members <= set(terms.banks)
        if not (fit or sealed):
            return Reason.MEMBERS
        # Two totals over different rosters differ by single answers, and so does a total from
        # which all other members can take their own.
        shows_single = sealed or len(members) < max(terms.colluders + 2, len(terms.banks))
        if terms.budget is None and shows_single and not self.allow_exact_single_answers:
            return Reason.SINGLE
        return None


# In one process the user holds every file, so their options are consent enough.
OWNER_OF_ALL_FILES = Policy(
    most_epsilon_a_run=LARGEST_EPSILON,
    most_delta_a_run=1.0,
    most_epsilon_in_total=None,
    allow_exact_sums=True,
    allow_exact_single_answers=True,
    allow_model_to_peers=True,
    fewest_members=1,
    fewest_colluders=0,
)
