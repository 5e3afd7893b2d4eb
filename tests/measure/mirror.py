"""Two clusters in network namespaces of their own, a slow link between them, and a mirror.

The lag is not the mirror's own figure. Both sites are read again and again, and the copy is as old
as the first reading of the source that was ahead of it.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Cluster, Etcd, wait_for
from harness.commands import flags

from chaos.network import configure, namespace
from measure import delay_line
from measure.stage import PROGRAM, scaled

QUEUE = "mirrored"
MESSAGE_BYTES = 100
STEADY_RATE = 100_000
STEADY_S = 20
BACKLOG = 5_000_000
READ_EVERY_S = 0.1
# Few and large packets spare the relay. TCP's buffers, which bound its rate, are the kernel's own.
MTU = 65000


def form_sites(lab, options):
    (near, _), (far, far_pid) = namespace(lab, "10.78.0.1"), namespace(lab, "10.78.0.2")
    relay = lab.spawn(
        *near.enter,
        sys.executable,
        delay_line.__file__,
        options.delay_ms,
        stdin=subprocess.PIPE,
        name="relay",
    )
    wait_for(lambda: relay.lines, "the relay's devices")
    configure(near, "ip", f"link set far netns {far_pid}")
    sites = []
    for host, device in (near, "near"), (far, "far"):
        configure(host, "ip", f"address add {host.ip}/24 dev {device}")
        configure(host, "ip", f"link set {device} up mtu {MTU}\nlink set lo up")
        etcd = Etcd(lab, [host]).start()
        cluster = Cluster(lab, etcd=etcd, host=host, allow_anonymous=True)
        sites.append(cluster.form(options.nodes, host=host))
    relay.stdin.close()
    print(f"two sites of {options.nodes} nodes, {options.delay_ms:g} ms apart in each direction")
    return sites


def start_load(site, action, **settings):
    command = [PROGRAM, *flags(settings | {"size": MESSAGE_BYTES}), action, site.servers, QUEUE]
    return site.lab.spawn(*command, host=site.host, name=action)


def start_mirror(source, target):
    return target.spawn("mirror", "--server", source.servers, "--to", target.servers, name="mirror")


def place(site):
    """The queue's tail and pointer."""
    shown = site.run("queue", "show", QUEUE, "--json", status=None).objects
    return [shown[0]["partitions"][0][name] if shown else 0 for name in ("tail", "pointer")]


def wait_level(source, target):
    goal = place(source)
    while place(target) != goal:
        time.sleep(READ_EVERY_S)


def keep_up(source, target, options):
    count = scaled(options, STEADY_RATE * STEADY_S)
    load = [
        start_load(source, "fill", count=count, rate=STEADY_RATE),
        start_load(source, "drain", count=count),
    ]
    since = time.monotonic()
    readings, lags = [], []
    while load[0].running:
        # The source's time is taken before it is read and the copy's after, so no lag is too low.
        readings.append((time.monotonic(), place(source)))
        time.sleep(READ_EVERY_S)
        copy = place(target)
        had = [at for at, (tail, pointer) in readings if tail <= copy[0] and pointer <= copy[1]]
        lags.append(time.monotonic() - max(had, default=since))
    took = time.monotonic() - since
    assert [json.loads(each.finish()[0])["messages"] for each in load] == [count, count]
    lags.sort()
    print(
        f"{count / took:,.0f} a second enqueued and consumed for {took:.0f} s: the copy's age is "
        f"{lags[len(lags) // 2]:.2f} s at the median, and at most {lags[-1]:.2f} s"
    )


def catch_up(source, target, options):
    count = scaled(options, BACKLOG)
    start_load(source, "fill", count=count).finish(timeout=600)
    since = time.monotonic()
    before, _ = place(target)
    mirror = start_mirror(source, target)
    while (first := place(target)[0]) == before:
        time.sleep(READ_EVERY_S)
    flowing = time.monotonic()
    wait_level(source, target)
    level = time.monotonic()
    print(
        f"a backlog of {count:,}: it begins to arrive {flowing - since:.1f} s after the mirror's "
        f"start, at {(before + count - first) / (level - flowing):,.0f} a second, or "
        f"{count / (level - since):,.0f} with that wait; "
        f"the mirror's peak is {mirror.memory('VmHWM') / 2**20:.0f} MiB"
    )
    start_load(source, "drain", count=count).finish(timeout=600)


def write_wherever_allowed(sites, stop):
    """Gives the times at which an enqueue was answered."""
    times = []
    for site in itertools.cycle(sites):
        while not stop.is_set() and site.run("enqueue", QUEUE, "x", status=None).status == 0:
            times.append(time.monotonic())
        if stop.is_set():
            return times


def switch(source, target):
    for action in "fill", "drain":
        start_load(source, action, count=STEADY_RATE * 60, rate=STEADY_RATE)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_wherever_allowed, [source, target], stop)
        try:
            time.sleep(3)
            result = target.json("queue", "promote", QUEUE)
            time.sleep(1)
        finally:
            stop.set()
    tail, pointer = place(source)
    assert result["tails"] == [tail] and place(target)[1] == pointer and place(target)[0] > tail
    gap = max(later - earlier for earlier, later in itertools.pairwise(writer.result()))
    print(f"a planned switch at {STEADY_RATE:,} a second: no write is taken for {gap:.2f} s")


def across_sites(lab, options):
    """a mirror's lag, its catching up, and a planned switch, over a slow link (needs root)"""
    source, target = form_sites(lab, options)
    source.run("queue", "create", QUEUE)
    mirror = start_mirror(source, target)
    wait_for(lambda: "caught up" in mirror.log, "the mirror")
    keep_up(source, target, options)
    wait_level(source, target)
    mirror.kill()
    catch_up(source, target, options)
    wait_level(source, target)
    switch(source, target)
