"""A source, a target and the mirrors between them. Use it in a `with` statement."""

from harness.commands import flags
from harness.waiting import wait_for


def standing(site, queue):
    """What a copy must share with its source, or None while the site cannot show the queue."""
    shown = site.run("queue", "show", queue, "--json", status=None)
    groups = site.run("group", "list", queue, "--json", status=None)
    if shown.status or groups.status:
        return None
    places = [(each["tail"], each["pointer"]) for each in shown.objects[0]["partitions"]]
    return places, {group["name"]: group["depth"] for group in groups.objects}


class Sites:
    def __init__(self, source, target):
        self.source, self.target = source, target
        self._mirrors = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for mirror in self._mirrors:
            mirror.kill()
        defects = [defect for mirror in self._mirrors for defect in mirror.defects()]
        assert not defects, "\n".join(defects)

    def mirror(self, *queues, back=False, **settings):
        """Starts `shardq mirror`, from the source unless it is to go `back`."""
        source, target = (self.target, self.source) if back else (self.source, self.target)
        env = {
            name.replace("SHARDQ_", "SHARDQ_TO_"): value
            for name, value in target.credentials.items()
        }
        options = flags({"to": target.servers} | settings)
        self._mirrors.append(source.spawn("mirror", *queues, *options, env=env, name="mirror"))
        return self._mirrors[-1]

    def wait_level(self, *queues):
        """Waits until each queue stands alike at both sites, and can be read at both."""

        def differences():
            return {
                queue: both
                for queue in queues
                if (both := [standing(site, queue) for site in (self.source, self.target)])
                and (both[0] != both[1] or not both[0] or not readable(queue))
            }

        def readable(queue):
            sites = self.source, self.target
            return all(
                "not whole" not in site.run("peek", queue, status=None).stderr for site in sites
            )

        wait_for(lambda: not differences(), lambda: f"level sites: {differences()}")


def wait_said(mirror, text):
    wait_for(lambda: text in mirror.log, lambda: f"{text!r} from the mirror:\n{mirror.log}")
