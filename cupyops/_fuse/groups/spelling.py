"""Writes the code that gives a group's results, once its new arrays have been made."""

from typing import Any

from .arrays import Items
from .program import Host


class Spelling:
    """What two names share is made once, so that they still share it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[int, str] = {}

    def of(self, value: Any) -> str:
        if isinstance(value, Host):
            return value.code
        if id(value) not in self._names:
            if isinstance(value, Items):
                code = "".join(f"{self.of(item)}, " for item in value).join(value.brackets)
            elif value.parent:  # such as `.real` may give the very object that it is read from
                code = value.form.format(self.of(value.parent))
            else:
                code = value.code
            self._names[id(value)] = name = f"result{len(self._names)}"
            self.lines.append(f"{name} = {code}")
        return self._names[id(value)]
