"""A record that reached the wrong partition is recorded once, whether or not a worker has forwarded it."""

import json
from contextlib import closing

import pytest

from ranwatch.streams.kafka.topics import ensure_topics, home_partition


@pytest.mark.parametrize("forwarded", [0, 2])
def test_guests_among_stray_records_do_not_make_others_count_twice(deployment, tmp_path, forwarded):
    partitions = ensure_topics(deployment.broker)
    home = home_partition("north", partitions)
    wrong = (home + 1) % partitions
    own = [{"time": 1_772_438_400 + second, "cell_id": "a", "rsrp": -90} for second in range(3)]
    # After a change of partitions, the copies for a neighbouring region can be on the wrong one too.
    guests = [record | {"cell_id": "b", "_guest": True, "_via": home} for record in own[:2]]
    copies = [record | {"_via": wrong} for record in (guests + own[:forwarded] if forwarded else [])]
    with closing(deployment.broker.producer()) as producer:
        for partition, records in ((wrong, guests + own), (home, copies)):
            for record in records:
                value = json.dumps(record).encode()
                producer.send(deployment.broker.topic("mdt"), value, b"north", partition=partition).get()

    deployment.run("record", "--out", tmp_path / "recording", "--no-follow")
    saved = [json.loads(line) for line in (tmp_path / "recording/mdt.jsonl").read_text().splitlines()]
    times = [record["time"] for record in saved if not record.get("_guest")]
    assert len(times) == len(set(times)) == len(own)
