"""shardq ring simulate, which needs no server."""

import pytest
from harness import shardq


def simulate(*arguments):
    return shardq("ring", "simulate", "--messages", 40960, *arguments, "--json").objects


def without_rates(rows):
    return [{name: row[name] for name in row if "per_second" not in name} for row in rows]


def test_120_nodes_keep_three_zones_and_a_join_moves_only_its_share():
    rows = {row["scheme"]: row for row in simulate("--nodes", 120, "--zones", 3, "--backlog=24TiB")}
    assert list(rows) == ["ring", "modulo", "rendezvous", "jump"]
    ring = rows["ring"]
    assert ring["shards_sharing_a_zone"] == 0
    assert ring["join"]["copies"] == pytest.approx(1 / 121, rel=0.3)
    assert rows["modulo"]["join"]["first_replicas"] == pytest.approx(0.99, abs=0.005)
    even_share = 3 * 24 * 2**40 / 120
    assert ring["fullest_bytes"] == pytest.approx(even_share * ring["keys"]["max_over_mean"])


def test_a_sweep_follows_from_its_seed():
    rows = without_rates(simulate("--vnodes", "4,64"))
    assert [row.get("vnodes") for row in rows] == [4, 64, None, None, None]
    assert rows == without_rates(simulate("--vnodes", "4,64"))
    assert rows != without_rates(simulate("--vnodes", "4,64", "--seed", 1))


def test_the_other_hash_places_differently_and_as_evenly():
    usual, other = (simulate("--hash", name)[0] for name in ("xxh3-64", "xxh64"))
    assert (usual["hash"], other["hash"]) == ("xxh3-64", "xxh64")
    assert usual["keys"] != other["keys"]
    assert other["keys"]["max_over_mean"] < 1.15


def test_the_report_says_when_no_node_can_be_spared():
    report = shardq("ring", "simulate", "--nodes", 3, "--messages", 4096).stdout
    assert "25.00% of the weight joins" in report
    assert "no other to take its copies" in report


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--nodes", "2", "fewer brokers than replicas"),
        ("--weights", "1,0", "--weights"),
        ("--vnodes", "16,,64", "--vnodes"),
        ("--hash", "md5", "xxh3-64 or xxh64"),
        ("--vnodes", "5000", "4096"),
    ],
)
def test_an_impossible_cluster_is_wrong_usage(flag, value, cause):
    assert cause in shardq("ring", "simulate", flag, value, status=2).stderr
