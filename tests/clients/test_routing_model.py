"""Random bindings, unbindings and messages, against a small model of each exchange type."""

import random

import pytest

from steps import declare_exchange, declare_queue, drain, publish


def words(key):
    return key.split(".") if key else []


def words_match(pattern, key):
    if not pattern:
        return not key
    if pattern[0] == "#":
        return any(words_match(pattern[1:], key[skip:]) for skip in range(len(key) + 1))
    return bool(key) and pattern[0] in ("*", key[0]) and words_match(pattern[1:], key[1:])


class Topic:
    @staticmethod
    def _key(rng, choices):
        return ".".join(rng.choices(choices, k=rng.randint(0, 4)))

    def binding(self, rng):
        return self._key(rng, ["a", "b", "", "*", "*", "#"]), {}

    def message(self, rng):
        return self._key(rng, ["a", "a", "b", "b", "c", ""]), {}

    def matches(self, binding, message):
        return words_match(words(binding[0]), words(message[0]))


class Headers:
    @staticmethod
    def _fields(rng):
        names = rng.sample(["a", "b", "c", "x-d"], rng.randint(0, 3))
        return {name: rng.choice([1, 2, "1", None]) for name in names}

    def binding(self, rng):
        mode = rng.choice([None, "all", "any", "all-with-x", "any-with-x"])
        return "", self._fields(rng) | ({"x-match": mode} if mode else {})

    def message(self, rng):
        return "", self._fields(rng)

    def matches(self, binding, message):
        wanted, headers = dict(binding[1]), message[1]
        mode = wanted.pop("x-match", "all")
        return (all if mode.startswith("all") else any)(
            name in headers and value in (None, headers[name])
            for name, value in wanted.items()
            if mode.endswith("-with-x") or not name.startswith("x-")
        )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["topic", "headers"])
def test_routing_agrees_with_the_model(channel, kind, seed):
    rng, model = random.Random(seed), {"topic": Topic, "headers": Headers}[kind]()
    exchange = declare_exchange(channel, kind)
    expected = {declare_queue(channel, exclusive=True): [] for _ in range(8)}
    bindings = []
    for step in range(500):
        if rng.random() < 0.75:
            key, headers = message = model.message(rng)
            body = repr((step, message)).encode()
            publish(channel, key, body, exchange=exchange, headers=headers)
            for queue in {queue for queue, bound in bindings if model.matches(bound, message)}:
                expected[queue].append(body)
        elif rng.randrange(24) < len(bindings):
            queue, binding = bindings.pop(rng.randrange(len(bindings)))
            channel.queue_unbind(queue, exchange, *binding)
        else:
            queue, binding = rng.choice(list(expected)), model.binding(rng)
            channel.queue_bind(queue, exchange, *binding)
            if (queue, binding) not in bindings:
                bindings.append((queue, binding))
    assert 0 < sum(map(len, expected.values())) < 8 * 300
    for queue, routed in expected.items():
        assert drain(channel, queue) == routed
