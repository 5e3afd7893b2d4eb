"""Who may take part in a consumer group on a node with access keys."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaError
from harness import Security
from harness.kafka_member import Member, Refused


def test_the_right_to_consume_makes_a_group_and_keeps_strangers_out_of_it(lab):
    security = Security(lab)
    rights = {"reader": {"consume": "t"}, "stranger": {"consume": "u"}, "viewer": {"monitor": "t"}}
    keys = [security.key(name, **each) for name, each in rights.items()]
    node = lab.standalone(security=security, kafka=True)
    node.run("enqueue", "t", "a")
    with ExitStack() as stack:
        members = [Member("g", "t", key=key, ca=security.authority.cert) for key in keys]
        reader, stranger, viewer = (
            stack.enter_context(closing(each.connect(node.kafka))) for each in members
        )
        assert stranger.commit(0, 2) == KafkaError.TOPIC_AUTHORIZATION_FAILED
        assert reader.join() == [0]
        assert reader.commit(0, 2) == 0
        for outsider in (stranger, viewer):
            outsider.id, outsider.generation = reader.id, reader.generation
            assert outsider.commit(0, 1) == KafkaError.GROUP_AUTHORIZATION_FAILED
            for attempt in (outsider.join, outsider.leave):
                with pytest.raises(Refused, match=f"error {KafkaError.GROUP_AUTHORIZATION_FAILED}"):
                    attempt()
        assert viewer.committed(0) == (2, "")
        assert reader.delete_offsets(0) == {KafkaError.TOPIC_AUTHORIZATION_FAILED}
        assert reader.heartbeat() == 0
