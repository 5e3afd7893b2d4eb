"""Fixtures for the tests of Kafka's protocol. harness/kafka.py has their helpers."""

import uuid

import pytest
from harness import Cluster, Lab


@pytest.fixture(scope="session")
def kafka_cluster(tmp_path_factory):
    """Three nodes with Kafka ports, for all the tests that do them no harm."""
    with Lab(tmp_path_factory.mktemp("kafka")) as lab:
        yield Cluster(lab, kafka=True).form(3)


@pytest.fixture
def brokers(kafka_cluster):
    """The shared cluster. A crash or a sanitizer report in it fails the test that caused it."""
    yield kafka_cluster
    kafka_cluster.lab.check()


@pytest.fixture
def topic():
    """A name that no other test uses."""
    return f"topic-{uuid.uuid4().hex[:12]}"
