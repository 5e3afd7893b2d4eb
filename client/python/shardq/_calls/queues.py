"""The calls that make, change and describe a queue and its groups. A change holds on every
partition when its call returns."""

from typing import Any, Unpack

from shardq import _wire as wire
from shardq._calls.handles import QueueHandle
from shardq._core.client import Call, Core
from shardq._errors import Invalid, NoGroup
from shardq._messages import milliseconds, split_delay, to_bytes
from shardq._protobuf import fields_of
from shardq._settings import Settings, WireSettings
from shardq._states import GroupState, QueueState, group_states, queue_state


def create(self: QueueHandle, **settings: Unpack[Settings]) -> Call[None]:
    """Succeeds if the queue exists with these settings, and raises Exists if with others."""
    request = wire.Request(create_queue=_put_queue(self._name, settings))

    async def run(core: Core) -> None:
        await core.catalog.ask(self._name, request)

    return Call(run)


def update(self: QueueHandle, **settings: Unpack[Settings]) -> Call[None]:
    """Changes these settings, and leaves the others."""
    return _change(self, wire.Request(update_queue=_put_queue(self._name, settings)))


def pause(self: QueueHandle, *, group: str | None = None) -> Call[None]:
    """The queue takes messages, and hands out none: to any group, or only to the one named."""
    return _set_paused(self, group, True)


def resume(self: QueueHandle, *, group: str | None = None) -> Call[None]:
    """Ends the queue's pause, or that of the group named. Neither ends the other."""
    return _set_paused(self, group, False)


def delete(self: QueueHandle) -> Call[None]:
    """Deletes the queue with all its messages. The name can be used again at once."""
    return Call(lambda core: core.catalog.delete(self._name))


def show(self: QueueHandle) -> Call[QueueState]:
    """The queue's settings, and the counts of this handle's group."""

    async def run(core: Core) -> QueueState:
        cached = await core.catalog.look_up(self._name)
        states = await cached.describe()
        state = queue_state(self.name, cached.record, states, self._group)
        if len(state.partitions) != len(states):
            raise NoGroup(f"{self.name} has no group {self.group}; make it with create_group()")
        return state

    return Call(run)


def create_group(self: QueueHandle, name: str) -> Call[None]:
    """Adds a group, unless it exists. It starts at the oldest message that is still stored."""
    return _change(self, wire.Request(create_group=wire.ChangeGroup(self._name, to_bytes(name))))


def delete_group(self: QueueHandle, name: str) -> Call[None]:
    """Removes a group, if it exists, and the messages that only it still needs."""
    return _change(self, wire.Request(delete_group=wire.ChangeGroup(self._name, to_bytes(name))))


def groups(self: QueueHandle) -> Call[list[GroupState]]:
    """Every group of the queue, with its counts."""

    async def run(core: Core) -> list[GroupState]:
        cached = await core.catalog.look_up(self._name)
        return group_states(cached.record, await cached.describe())

    return Call(run)


def _set_paused(self: QueueHandle, group: str | None, paused: bool) -> Call[None]:
    if group is None:
        return update(self, paused=paused)
    if group == "":
        raise Invalid("a group's name cannot be empty; leave it out for the whole queue")
    return _change(
        self, wire.Request(pause_group=wire.PauseGroup(self._name, to_bytes(group), paused))
    )


def _change(self: QueueHandle, request: wire.Request) -> Call[None]:
    return Call(lambda core: core.catalog.change(self._name, request))


def _check_type(name: str, kind: str, value: object) -> None:
    """A text such as "false" or "10" would otherwise count as true, or fail far from here."""
    if isinstance(value, str | bytes) != (kind == "bytes"):
        wanted = {"bytes": "a str", "bool": "True or False"}.get(kind, "a number")
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def _put_queue(name: bytes, settings: Settings) -> wire.PutQueue:
    given: dict[str, Any] = dict(settings)
    values: dict[str, Any] = {}
    numbers = []
    for number, field in fields_of(WireSettings).items():
        if field.name == "long_delay_ms":
            values["delay_ms"], values[field.name] = split_delay(values.get("delay_ms", 0))
        elif (value := given.pop(field.name.removesuffix("_ms"), None)) is not None:
            _check_type(field.name.removesuffix("_ms"), field.kind, value)
            values[field.name] = milliseconds(value) if field.name.endswith("_ms") else value
            if field.kind == "bytes":
                values[field.name] = to_bytes(value)
            numbers.append(number)
    if given:
        raise TypeError(f"{min(given)} is no setting; choose from {list(Settings.__annotations__)}")
    return wire.PutQueue(name, WireSettings(**values), numbers)
