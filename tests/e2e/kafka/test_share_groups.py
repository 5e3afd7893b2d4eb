"""Share groups, as confluent-kafka's ShareConsumer sees them."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import AcknowledgeType, KafkaError
from harness import Cluster, wait_for
from harness.kafka import produce
from harness.kafka_share import acknowledge, acquire, share_consumer
from harness.waiting import TIMEOUT_S


def keyed(*keys):
    return [{"key": key, "value": str(number)} for number, key in enumerate(keys)]


def seen(messages):
    return [(message.offset(), message.delivery_count()) for message in messages]


def shown(server, topic):
    return server.json("queue", "show", topic, "--group", "workers")


def test_two_consumers_work_at_once_and_keep_each_keys_order(brokers, topic):
    brokers.run("queue", "create", topic, "--partitions", "3")
    records = keyed(*[f"key-{number % 12}" for number in range(240)])
    produce(brokers, topic, records)
    handled = defaultdict(list)
    busy = set()
    both_hold_records = threading.Barrier(2, timeout=TIMEOUT_S)

    def work():
        with share_consumer(brokers, topic, max_poll_records=7) as consumer:
            met = False

            def handle_batch():
                nonlocal met
                messages = list(consumer.poll(0.1))
                keys = {message.key() for message in messages}
                assert len(messages) <= 7
                assert not keys & busy
                busy.update(keys)
                if messages and not met:
                    both_hold_records.wait()
                    met = True
                for message in messages:
                    handled[message.key().decode()].append(message.value().decode())
                busy.difference_update(keys)
                assert acknowledge(consumer, messages) == []
                return len(messages)

            def all_are_handled():
                while handle_batch():
                    pass
                return sum(map(len, list(handled.values()))) >= len(records)

            wait_for(all_are_handled, "every record")

    with ThreadPoolExecutor() as pool:
        for worker in [pool.submit(work), pool.submit(work)]:
            worker.result()
    sent = defaultdict(list)
    for record in records:
        sent[record["key"]].append(record["value"])
    assert handled == sent
    assert shown(brokers, topic)["depth"] == 0


def test_releases_are_counted_and_end_in_the_dead_letter_queue_as_rejects_do(brokers, topic):
    brokers.run("queue", "create", topic, "--max-deliveries", "3", "--dead-letter", f"{topic}-dead")
    produce(brokers, topic, keyed("a", "a", "a"))
    with share_consumer(brokers, topic, max_poll_records=1) as consumer:
        for deliveries in 1, 2, 3:
            messages = acquire(consumer)
            assert seen(messages) == [(1, deliveries)]
            assert acknowledge(consumer, messages, AcknowledgeType.RELEASE) == []
        for offset, kind in (2, AcknowledgeType.REJECT), (3, AcknowledgeType.ACCEPT):
            messages = acquire(consumer)
            assert seen(messages) == [(offset, 1)]
            assert acknowledge(consumer, messages, kind) == []
    assert brokers.run("dequeue", f"{topic}-dead", "--all").lines == ["0", "1"]
    assert shown(brokers, topic)["depth"] == 0
    assert brokers.json("queue", "show", topic)["depth"] == 3


def test_a_key_that_a_native_worker_holds_is_passed_over(brokers, topic):
    produce(brokers, topic, keyed("held", "a", "held", "b", "held", "a"))
    brokers.run("group", "create", topic, "workers")
    held = brokers.json("receive", topic, "--group", "workers")
    with share_consumer(brokers, topic, share_acknowledgement_mode="implicit") as consumer:
        assert seen(acquire(consumer)) == [(2, 1), (4, 1), (6, 1)]
        brokers.run("ack", topic, held["receipt"])
        assert seen(acquire(consumer)) == [(3, 1), (5, 1)]
        assert acknowledge(consumer, []) == []
    assert shown(brokers, topic)["depth"] == 0


def test_a_fair_queue_serves_a_quiet_tenant_before_a_busy_ones_backlog(brokers, topic):
    brokers.run("queue", "create", topic, "--unordered", "--fair")
    produce(brokers, topic, keyed(*["busy/1"] * 200, "quiet/1", "quiet/2"))
    with share_consumer(brokers, topic, max_poll_records=10) as consumer:
        keys = [message.key() for message in acquire(consumer, 10)]
    assert keys[-2:] == [b"quiet/1", b"quiet/2"]


def test_a_late_acknowledgement_is_refused_and_a_close_releases(brokers, topic):
    brokers.run("queue", "create", topic, "--lease", "500ms")
    produce(brokers, topic, keyed("a"))
    with share_consumer(brokers, topic) as consumer:
        late = acquire(consumer, 1)
        options = "--group", "workers", "--wait", "60s", "--lease", "1h"
        again = brokers.json("receive", topic, *options)
        assert acknowledge(consumer, late) == [KafkaError.INVALID_RECORD_STATE]
        brokers.run("queue", "update", topic, "--lease", "1h")
        brokers.run("nack", topic, again["receipt"])
        assert seen(acquire(consumer)) == [(1, 3)]
    assert brokers.json("receive", topic, *options)["deliveries"] == 4


def test_an_owners_death_loses_nothing_and_undoes_no_accept(lab):
    cluster = Cluster(lab, kafka=True).form(3)
    cluster.run("queue", "create", "q", "--lease", "1h")
    produce(cluster, "q", keyed(*"a" * 30))
    with share_consumer(cluster, "q", max_poll_records=10) as consumer:
        assert acknowledge(consumer, acquire(consumer, 10)) == []
        # Only the batch that is to come back gets a lease that can lapse.
        cluster.run("queue", "update", "q", "--lease", "1s")
        held = acquire(consumer, 10)
        cluster.run("queue", "update", "q", "--lease", "1h")
        cluster.owner("q").kill()
        assert acknowledge(consumer, held) != []
        again = acquire(consumer)
        assert seen(again) == [(offset, 2) for offset in range(11, 21)]
        assert acknowledge(consumer, again) == []
        rest = acquire(consumer)
        assert seen(rest) == [(offset, 1) for offset in range(21, 31)]
        assert acknowledge(consumer, rest) == []
    assert shown(cluster, "q")["depth"] == 0
