from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from ranwatch.streams.kafka import turns
from ranwatch.streams.kafka.turns import Turns

NEVER_S = 600


def take(shared):
    with shared.take():
        return "done"


def test_a_turn_waits_for_the_one_before_even_if_that_fails(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_S", NEVER_S)
    shared = Turns()
    with ThreadPoolExecutor() as pool:
        with pytest.raises(ZeroDivisionError), shared.take():
            second = pool.submit(take, shared)
            assert not wait([second], 0.1).done
            raise ZeroDivisionError
        assert second.result(60) == "done"


def test_a_turn_that_never_ends_holds_nobody_up():
    shared = Turns()
    with ThreadPoolExecutor() as pool, shared.take():
        assert [pool.submit(take, shared).result(60) for _ in range(2)] == ["done", "done"]
