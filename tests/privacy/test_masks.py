import numpy as np
import pytest
from scipy import stats

from ringfence.federation.queries import ONE, to_integers
from ringfence.privacy.keys import Identity, RunKey
from ringfence.privacy.masks import add_up, could_overflow, mask


def masked(answers, context=b"first"):
    keys = {f"bank-{k}": RunKey() for k in range(len(answers))}
    return [
        mask(
            answer.copy(),
            bank,
            {other: key.secret_with(keys[other].public) for other in keys if other != bank},
            context,
        )
        for (bank, key), answer in zip(keys.items(), answers, strict=True)
    ]


@pytest.mark.parametrize("n_banks", [2, 3, 7])
def test_masks_cancel(n_banks):
    answers = np.random.default_rng(n_banks).integers(-(2**59), 2**59, (n_banks, 33))
    assert np.array_equal(add_up(masked(answers)), answers.sum(axis=0))


def test_one_message_looks_uniform_and_so_does_a_sum_that_lacks_one():
    messages = masked(np.zeros((3, 20_000), np.int64))
    for seen in (messages[0], add_up(messages[:2])):
        assert stats.chisquare(np.bincount(seen.view(np.uint8))).pvalue > 1e-7


def test_each_context_has_its_own_stream():
    streams = [mask(np.zeros(4, np.int64), "a", {"b": bytes(32)}, c) for c in (b"1", b"2")]
    assert not (streams[0] == streams[1]).any()


def test_twenty_large_banks_add_up_exactly():
    answers = np.full((20, 3), 10_000_000 * 1_000_000)
    assert not could_overflow(answers[0], 20)
    assert add_up(masked(answers)).tolist() == [2 * 10**14] * 3


def test_a_sum_that_could_wrap_around_is_refused_and_never_clipped():
    assert could_overflow(np.array([-(2**59)]), 20)
    with pytest.raises(OverflowError):
        to_integers(np.array([10_000_000 * 1e6 * ONE]))


def test_a_key_is_good_only_for_its_bank_identity_and_terms():
    identity = Identity()
    key = RunKey().signed("north", identity, b"terms")
    assert key.is_signed_by(identity.public, b"terms")
    assert not key.is_signed_by(Identity().public, b"terms")
    assert not key.is_signed_by(identity.public, b"other terms")
    assert not type(key)("south", key.key, key.signature).is_signed_by(identity.public, b"terms")
