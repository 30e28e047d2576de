"""The checker accepts what a fail-over may do, and finds each thing that it may not."""

import pytest

from history import Copy, Delivery, History, violations


def copy(number, channel=1):
    return Copy("publisher", number, channel)


def seen(number, sent_on=1, channel=1, marked=False, consumer="consumer"):
    return Delivery(consumer, channel, copy(number, sent_on), marked)


def fail_over(deduplicates, shared=False):
    """Message 2 was stored but not confirmed, 3 was not stored, and the ack of 1 was lost."""
    resend = [] if deduplicates else [seen(2, sent_on=2, channel=2)]
    return History(
        deduplicates,
        shared,
        sent=[copy(0), copy(1), copy(2), copy(3), copy(2, 2), copy(3, 2), copy(4, 2)],
        confirmed=[copy(0), copy(1), copy(2, 2), copy(3, 2), copy(4, 2)],
        deliveries=[
            seen(0),
            seen(1),
            seen(1, channel=2, marked=True),
            seen(2, channel=2, marked=True),
            *resend,
            seen(3, sent_on=2, channel=2),
            seen(4, sent_on=2, channel=2),
        ],
    )


@pytest.fixture(
    params=[(False, False), (True, False), (False, True), (True, True)],
    ids=["plain", "deduplicating", "shared", "shared-deduplicating"],
)
def history(request):
    return fail_over(*request.param)


def test_a_fail_over_is_accepted(history):
    assert violations(history) == {}


def test_a_lost_message_is_found(history):
    history.deliveries.remove(seen(3, sent_on=2, channel=2))
    assert violations(history) == {"lost": [copy(3, 2)]}


def test_without_deduplication_an_earlier_copy_does_not_stand_for_a_confirmed_one():
    history = fail_over(deduplicates=False)
    history.deliveries.remove(seen(2, sent_on=2, channel=2))
    assert violations(history) == {"lost": [copy(2, 2)]}


def test_a_swap_is_found(history):
    history.deliveries[-2:] = reversed(history.deliveries[-2:])
    assert violations(history) == {"reordered": [seen(3, sent_on=2, channel=2)]}


def test_a_message_that_a_fail_over_puts_behind_later_ones_is_found():
    history = fail_over(deduplicates=True)
    late = history.deliveries.pop(3)
    history.deliveries.append(late)
    assert violations(history) == {"reordered": [late]}


def test_a_redelivery_that_lost_its_place_is_found():
    history = fail_over(deduplicates=True)
    history.deliveries[2:4] = reversed(history.deliveries[2:4])
    assert violations(history) == {"reordered": [seen(1, channel=2, marked=True)]}


@pytest.mark.parametrize("shared", [False, True])
def test_a_resend_that_was_stored_is_found(shared):
    history = fail_over(deduplicates=False, shared=shared)
    history.deduplicates = True
    assert violations(history) == {"stored twice": [seen(2, sent_on=2, channel=2)]}


def test_an_unmarked_repeat_is_found(history):
    history.deliveries[2] = seen(1, channel=2)
    assert violations(history) == {"repeated unmarked": [seen(1, channel=2)]}


def test_an_unmarked_repeat_of_a_marked_delivery_is_found(history):
    history.deliveries.append(seen(2, channel=3))
    assert violations(history) == {"repeated unmarked": [seen(2, channel=3)]}


def test_of_two_consumers_one_must_see_the_mark():
    history = fail_over(deduplicates=True, shared=True)
    history.deliveries.append(seen(2, consumer="slow"))
    assert violations(history) == {}
    history.deliveries.append(seen(0, consumer="other"))
    assert violations(history) == {"repeated unmarked": [seen(0, consumer="other")]}


def test_what_nobody_sent_is_found(history):
    history.deliveries.append(seen(5, sent_on=2, channel=2))
    history.deliveries[0] = history.deliveries[0]._replace(intact=False)
    assert violations(history) == {"invented": [history.deliveries[0], history.deliveries[-1]]}
