"""Ring changes, each begun on a healthy cluster and disturbed while its data is on the move."""

from chaos import faults


def disturb(run, subject):
    """Kills the changing node, a partition's owner or another node, at any stage of the move."""
    for _ in range(run.random.randint(1, 2)):
        run.pause(0, run.random.choice([0.1, 0.5, 2]))
        victim = run.random.choice([subject, run.owner(), run.node_but(subject)])
        with faults.killed(run, [victim]):
            run.pause(0, 1)


def begin(run, *arguments):
    run.note(*arguments)
    run.cluster.run(*arguments, "--yes", "--no-wait")


def join(run):
    node = run.add_node()
    run.note("join", node)
    disturb(run, node)


def drain(run):
    node = run.random.choice(run.members)
    begin(run, "node", "drain", node.name)
    disturb(run, node)
    run.members.remove(node)


def resize(run):
    """The cluster goes back and forth between its first size and one more."""
    (join if len(run.members) == run.size else drain)(run)


def reweight(run):
    node = run.random.choice(run.members)
    begin(run, "node", "reweight", node.name, run.random.randint(1, 4))
    disturb(run, node)


def cancel(run):
    node = run.random.choice(run.members)
    begin(run, "node", "reweight", node.name, run.random.randint(5, 8))
    run.pause(0, 1)
    run.note("node cancel")
    # It is refused if the change is already complete.
    assert run.cluster.run("node", "cancel", "--yes", "--no-wait", status=None).status in (0, 1)
    disturb(run, node)


def reseed(run):
    begin(run, "ring", "reseed", run.random.getrandbits(32))
    disturb(run, run.random.choice(run.members))


def rehash(run):
    current = run.cluster.json("ring", "show")["hash"]
    begin(run, "ring", "rehash", "xxh64" if current == "xxh3-64" else "xxh3-64")
    disturb(run, run.random.choice(run.members))


def wipe(run):
    node = run.random.choice([run.owner(), run.random.choice(run.members)])
    with faults.killed(run, [node]):
        run.note("wipe", node)
        node.wipe()
    disturb(run, node)


CHANGES = {
    "resize": resize,
    "reweight": reweight,
    "cancel": cancel,
    "reseed": reseed,
    "rehash": rehash,
    "wipe": wipe,
}
