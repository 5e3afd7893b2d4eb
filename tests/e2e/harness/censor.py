"""A proxy before etcd that keeps a node's catalog stale, as a lost watch event does.

The node hears of a hidden key from no watch and no listing. It also reads keys in the background,
as when it takes a partition over, so a read gives the old record except under `allowing_reads`.
"""

from contextlib import contextmanager

from harness.etcd import encoded
from harness.etcd_proxy import EtcdProxy


def without(keys, value):
    """A copy of etcd's JSON that lacks the records and the events of those keys."""
    if isinstance(value, dict):
        return {name: without(keys, part) for name, part in value.items()}
    if isinstance(value, list):
        return [without(keys, it) for it in value if it.get("kv", it).get("key") not in keys]
    return value


def replacing(records, value):
    """A copy of etcd's JSON that has these records in place of those with the same keys."""
    if isinstance(value, dict):
        inside = {name: replacing(records, part) for name, part in value.items()}
        return records.get(value.get("key"), inside)
    if isinstance(value, list):
        return [replacing(records, each) for each in value]
    return value


class Censor(EtcdProxy):
    """Give a node `url` as its etcd. Use it in a `with` statement."""

    def __init__(self, etcd):
        self._etcd = etcd
        self._hidden = {}  # the old record of each key
        self._reads_allowed = False
        super().__init__(etcd)

    def hide_queues(self, *names):
        endings = tuple(f"/queues/{name}" for name in names)
        self._hide([encoded(key) for key in self._etcd.records()[1] if key.endswith(endings)])
        assert len(self._hidden) == len(names)

    def _hide(self, keys):
        self._hidden = {key: self._etcd.ask("kv/range", key=key)["kvs"][0] for key in keys}

    @contextmanager
    def allowing_reads(self):
        self._reads_allowed = True
        yield
        # A record that is older than one that the node has read would look like a loss in etcd.
        self._hide(self._hidden)
        self._reads_allowed = False

    def forward(self, path, request):
        status, answer = super().forward(path, request)
        if path == "/v3/kv/range":
            return status, without(self._hidden, answer)
        return status, answer if self._reads_allowed else replacing(self._hidden, answer)

    def edit_watch(self, message):
        return without(self._hidden, message)
