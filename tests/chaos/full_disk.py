"""A node that is full for a while, so that enqueues are refused, and retries of them too."""

from harness import wait_for

from chaos import faults


def restart(run, node, max_disk):
    with faults.killed(run, [node]):
        node.settings["max_disk"] = max_disk


def heard_as_full(listener, node):
    members = listener.json("status", status=None)["nodes"]
    return any(member["id"] == node.name and member["full"] for member in members)


def full_disk(run):
    node = run.random.choice([run.owner(), run.random.choice(run.members)])
    with run.refusals_allowed():
        run.note("fill the disk of", node)
        restart(run, node, max_disk="4KiB")
        wait_for(lambda: heard_as_full(node, node), f"{node} to be full")
        run.workload.wait_failure("full")
        run.pause(0, 2)
        restart(run, node, max_disk=None)
        run.settle()
        # Each owner goes by what it has last heard.
        wait_for(lambda: not any(heard_as_full(each, node) for each in run.members), "room")
