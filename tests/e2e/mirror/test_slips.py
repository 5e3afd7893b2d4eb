"""The common slips with `mirror` and `queue promote` are named, with a remedy that works."""

import signal

import pytest
from harness import BINARY, Lab, Security
from harness.last_release import RELEASED
from harness.sites import Sites, wait_said

WITH_DEAD_LETTERS = "--max-deliveries", 1, "--dead-letter"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A site with TLS and keys, and the environment of a client with each key."""
    with Lab(tmp_path_factory.mktemp("secured")) as lab:
        security = Security(lab)
        keys = {
            "worker": security.key("worker", produce="*", consume="*"),
            "narrow": security.key("narrow", admin="guarded"),
            "enough": security.key("enough", admin="guarded,guarded.dead"),
        }
        yield lab.standalone(security=security), {name: security.env(keys[name]) for name in keys}


def test_swapped_sites_are_named(own_sites):
    own_sites.source.run("enqueue", "q", "a")
    everything, named = own_sites.mirror(back=True), own_sites.mirror("q", back=True)
    wait_said(everything, "the source (--server) has no queue to copy")
    wait_said(named, "to copy it from the target, swap --server and --to")
    own_sites.mirror("q")
    wait_said(named, "only a copy of the target's queue; swap --server and --to")
    assert everything.log.count("\n") == 1


def test_advice_about_the_target_names_the_target_s_options(sites, secured, lab):
    target, _ = secured
    command = "mirror", "none", "--to", target.servers
    assert "give --to-tls-ca, or --to-tls " in sites.source.run(*command, status=1).stderr
    refused = sites.source.run(*command, "--to-tls-ca", target.security.authority.cert, status=1)
    assert "give --to-access-key-file, or set SHARDQ_TO_ACCESS_KEY" in refused.stderr
    malformed = sites.source.run(*command, env={"SHARDQ_TO_ACCESS_KEY": "x"}, status=2)
    assert "for the target: an access key is written" in malformed.stderr
    wait_said(sites.mirror("none", to=f"127.0.0.1:{lab.port()}"), "check the address (--to)")


def test_each_side_needs_admin_on_a_queue_and_on_its_dead_letters(sites, secured):
    site, keys = secured
    site.run("queue", "create", "guarded", *WITH_DEAD_LETTERS, "guarded.dead")
    command = "mirror", "guarded", "--to", sites.target.servers
    for key, words in [
        ("narrow", "guarded.dead: the source has no such queue that this key may see"),
        ("worker", "guarded: at the source: access key worker lacks the right admin=guarded;"),
        ("enough", "guarded.dead: the copy has caught up"),
    ]:
        mirror = site.spawn(*command, env=keys[key])
        wait_said(mirror, words)
        mirror.stop()
    for queue in "guarded", "guarded.dead":
        sites.target.run("queue", "promote", queue, "--force")
        site.run("queue", "delete", queue)
    command = "mirror", "guarded", "--to", site.servers
    for key, words in [
        ("narrow", "at the target: access key narrow lacks the right admin=guarded.dead;"),
        ("enough", "guarded: the copy has caught up"),
    ]:
        env = {name.replace("SHARDQ_", "SHARDQ_TO_"): value for name, value in keys[key].items()}
        mirror = sites.target.spawn(*command, env=env)
        wait_said(mirror, words)
        mirror.stop()


def test_a_promotion_that_is_denied_has_failed_and_is_not_unknown(sites, secured):
    site, keys = secured
    sites.source.run("enqueue", "denied", "a")
    with Sites(sites.source, site) as both:
        wait_said(both.mirror("denied"), "caught up")
        for how in [], ["--cancel"], ["--force"]:
            refused = site.run("queue", "promote", "denied", *how, env=keys["worker"], status=1)
            assert "admin=denied" in refused.stderr and "may still" not in refused.stderr


@pytest.mark.last_release
def test_a_site_of_the_last_release_is_waited_for_until_it_is_upgraded(sites, lab):
    old = lab.standalone(program=RELEASED.program)
    old.run("enqueue", "aged", "a")
    mirror = sites.mirror("aged", server=old.servers)
    for role, each in ("source", mirror), ("target", sites.mirror("none", to=old.servers)):
        wait_said(each, f"at the {role}: the node is still starting, or runs a shardq that is too")
    sites.target.run("queue", "show", "aged", status=1)
    old.stop()
    old.program = BINARY
    old.start()
    wait_said(mirror, "aged: the copy has caught up")


def test_promoting_at_the_wrong_site_or_half_of_the_queues_says_so(sites):
    source, target = sites.source, sites.target
    source.run("queue", "create", "half", *WITH_DEAD_LETTERS, "half.dead")
    sites.mirror("half")
    sites.wait_level("half", "half.dead")
    assert "the site that has the copy" in source.run("queue", "promote", "half", status=1).stderr
    assert "half.dead is still a copy" in target.run("queue", "promote", "half").stderr
    assert "lost nothing" in target.run("queue", "promote", "half.dead").stdout
    assert "nothing has changed" in target.run("queue", "promote", "half").stdout


def test_a_switch_says_that_it_waits_for_a_mirror_and_ctrl_c_calls_it_off(sites):
    sites.source.run("enqueue", "alone", "a")
    mirror = sites.mirror("alone")
    wait_said(mirror, "caught up")
    mirror.signal(signal.SIGINT)
    mirror.finish()
    asked = sites.target.spawn("queue", "promote", "alone", "--timeout", "5m")
    wait_said(asked, "no mirror of alone has been heard")
    asked.signal(signal.SIGINT)
    asked.finish(status=1)
    assert not sites.target.json("queue", "show", "alone")["copy"]["switching"]


def test_settings_and_a_key_that_were_saved_on_windows_work(sites, secured, tmp_path):
    site, _ = secured
    for queue in "filed.a", "filed.b", "filed.not":
        sites.source.run("enqueue", queue, "a")
    (tmp_path / "key").write_text(f"{site.security.root}\n\n", "utf-8-sig", newline="\r\n")
    settings = [
        f"To = {','.join([site.servers] * 6)}",
        f"to_access_key_file = {tmp_path / 'key'}",
        f"to-tls-ca = {site.security.authority.cert}",
        "queue = filed.a",
        "queue = filed.b",
    ]
    (tmp_path / "conf").write_text("\n".join(settings), "utf-8-sig", newline="\r\n")
    mirror = sites.source.spawn("mirror", "--config", tmp_path / "conf")
    for queue in "filed.a", "filed.b":
        wait_said(mirror, f"{queue}: the copy has caught up")
    mirror.stop()
    assert site.run("queue", "list", "filed").lines == ["filed.a", "filed.b"]
