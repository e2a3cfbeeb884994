"""A reason to leave a call is a string, since it is cached and counted. Some say a little more."""

from typing import Self


class Located(str):
    """A reason, with the `number` of the part of a group that it is about."""

    number: int

    @classmethod
    def at(cls, number: int, reason: str) -> Self:
        located = cls(reason)
        located.number = number
        return located
