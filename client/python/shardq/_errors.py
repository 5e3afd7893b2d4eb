"""What a call can raise. Every error is either a refusal or an unknown outcome."""

from collections.abc import Sequence


class Error(Exception):
    """Its text gives the cause and the remedy."""


class OutcomeUnknown(Error):
    """It may have been done. Repeat an enqueue only if it has a dedup id."""


class Refused(Error):
    """It was not done, and never will be."""


class Unavailable(Refused):
    """There was no node, owner or quorum within the timeout."""


class Invalid(Refused):
    """An argument makes no sense."""


class TooLarge(Refused):
    """A message, key or batch is past its limit."""


class NoQueue(Refused):
    """The queue does not exist."""


class NoGroup(Refused):
    """The queue has no such group."""


class Exists(Refused):
    """The queue exists with other settings."""


class Full(Refused):
    """A disk or a table has no room."""


class Damaged(Refused):
    """A message has no intact copy."""


class Unsupported(Refused):
    """The server does not speak this version of the protocol."""


class Denied(Refused):
    """The key is missing or wrong, or lacks the right."""


class Stale(Refused):
    """`receipts` no longer hold their messages. The call's other receipts were settled."""

    def __init__(self, text: str, receipts: Sequence[str] = ()) -> None:
        super().__init__(text)
        self.receipts = receipts
