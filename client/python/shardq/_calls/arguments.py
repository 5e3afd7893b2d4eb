"""Checks of the arguments that several calls have."""

import math
import operator

from shardq._errors import Invalid


def whole_number(name: str, value: int, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int, not {type(value).__name__}") from None
    if number < least:
        raise Invalid(f"{name} must be at least {least}")
    return number


def optional_number(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least)


def wait_seconds(wait: float) -> float:
    """A wait below 0 is none, so that a program may pass the time left until a deadline."""
    if math.isnan(wait):
        raise Invalid("wait is not a number; give seconds, or math.inf")
    return max(wait, 0)
