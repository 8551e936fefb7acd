from ranwatch.streams.engine.advice import AdviceBudget, AdviceRequest


def plans_by_window(new_sites):
    """Takes the number of sites that die in each window of 5 s."""
    budget, waiting, plans = AdviceBudget(), [], []
    for window, count in enumerate(new_sites):
        waiting += [AdviceRequest("north", "sleeping_cells", "id", ("a", "b", "c"), 0, (1,))] * count
        plans.append(budget.take(waiting, 5000 * window))
        del waiting[: plans[-1]]
        assert budget.is_spent == bool(waiting)
    return plans


def test_a_few_outages_are_planned_for_at_once():
    assert plans_by_window([4, 0, 1]) == [4, 0, 1]


def test_plans_wait_while_an_outage_spreads_and_then_come_slowly():
    assert plans_by_window([300, 200, 20, 2, 0, 0, 0, 0]) == [0, 0, 0, 6, 0, 1, 0, 1]
