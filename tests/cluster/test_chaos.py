import pytest

from benchmarks.deployment import running_kafka
from tests.cluster.chaos import run_chaos


@pytest.mark.long
def test_three_workers_give_what_replay_gives_through_a_few_faults(tmp_path):
    # A broker of its own, since it is restarted. The long wait keeps a stalled machine from looking idle.
    with running_kafka(tmp_path) as kafka:
        kinds = ["leave", "broker", "freeze", "commit"]
        run_chaos(kafka, tmp_path, 0, kinds, cells=63, regions=4, **{"feed.idle_s": 60}).check()
