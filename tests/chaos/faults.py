"""The faults that heal by themselves. Each is a context: the fault lasts while it is entered.

Any number of them at once may stop the queues, but must lose nothing.
"""

import signal
from contextlib import contextmanager

from chaos.starvation import starved


@contextmanager
def killed(run, victims):
    victims = [victim for victim in victims if victim.running]
    run.note("kill -9", victims)
    for victim in victims:
        victim.signal(signal.SIGKILL)
    for victim in victims:
        victim.kill()
    yield
    for victim in victims:
        victim.launch()


@contextmanager
def terminated(run, victims):
    victims = [victim for victim in victims if victim.running and not victim.frozen]
    run.note("SIGTERM", victims)
    for victim in victims:
        victim.stop()
    yield
    for victim in victims:
        victim.launch()


@contextmanager
def frozen(run, victims):
    run.note("SIGSTOP", victims)
    for victim in victims:
        victim.freeze()
    yield
    for victim in victims:
        victim.thaw()


@contextmanager
def cut(run, near, far, outwards=True, inwards=True):
    arrow = "<" * inwards + "-x-" + ">" * outwards
    run.note("cut", run.host_names(near), arrow, run.host_names(far))
    if outwards:
        run.network.drop(near, far)
    if inwards:
        run.network.drop(far, near)
    yield
    run.network.restore(near + far)


def isolated(run, node, **directions):
    """The node keeps some of the clients, who are the ones that could get stale answers."""
    near = [node.host, run.random.choice(run.client_hosts)]
    return cut(run, near, [host for host in run.hosts() if host not in near], **directions)


def split_at_random(run):
    hosts = run.hosts()
    run.random.shuffle(hosts)
    middle = len(hosts) // 2
    return cut(run, hosts[:middle], hosts[middle:], inwards=run.random.random() < 0.7)


def cut_one_link(run):
    owner = run.owner()
    return cut(run, [owner.host], [run.node_but(owner).host])


def cut_from_etcd(run):
    return cut(run, [run.owner().host], [member.host for member in run.etcd.members])


PROCESS_FAULTS = {
    "kill-owner": lambda run: killed(run, [run.owner()]),
    "kill-broker": lambda run: killed(run, [run.node_but(run.owner())]),
    "kill-two": lambda run: killed(run, run.random.sample(run.members, 2)),
    "kill-all": lambda run: killed(run, run.members),
    "kill-etcd": lambda run: killed(run, run.some_of(run.etcd.members)),
    "kill-everything": lambda run: killed(run, run.members + run.etcd.members),
    "term-owner": lambda run: terminated(run, [run.owner()]),
    "freeze-owner": lambda run: frozen(run, [run.owner()]),
    "freeze-broker": lambda run: frozen(run, [run.node_but(run.owner())]),
    "freeze-etcd": lambda run: frozen(run, run.some_of(run.etcd.members)),
}

CPU_FAULTS = {
    "starve-owner": lambda run: starved(run, [run.owner()]),
    "starve-all": lambda run: starved(run, run.members + run.etcd.members),
}

NETWORK_FAULTS = {
    "isolate-owner": lambda run: isolated(run, run.owner()),
    "mute-owner": lambda run: isolated(run, run.owner(), inwards=False),
    "deafen-owner": lambda run: isolated(run, run.owner(), outwards=False),
    "cut-link": cut_one_link,
    "cut-etcd": cut_from_etcd,
    "split": split_at_random,
}
