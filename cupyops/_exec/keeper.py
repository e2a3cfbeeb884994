"""Keeps memory alive for as long as the GPU may use it, where its owner cannot know that."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from .graphs import Capture
from .runtime import runtime

_GRAPH_POLL_SECONDS = 0.05


@dataclass
class _Graph:
    capture: Capture
    held: list[Any] = field(default_factory=list)
    workspaces: dict[int, tuple[int, int]] = field(default_factory=dict)  # stream: address, size


class Keeper:
    """Finalisers call it, so it takes no lock."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Any, Any] | None] = SimpleQueue()  # event, what it holds
        self._graphs: dict[int, _Graph] = {}
        # A daemon, and no executor: those refuse work once the main thread has ended.
        Thread(target=self._release_when_free, name="cupyops-keeper", daemon=True).start()

    def keep(self, thing: Any, stream: int) -> None:
        """Until the work now in `stream` is done; or, under capture, until the graph is gone."""
        if runtime().capturing(stream):
            self._graph_of(stream).held.append(thing)
        else:
            self._waiting.put((runtime().mark(stream), thing))

    def graph_workspace(self, size: int, stream: int) -> int:
        """The address of memory that lasts as long as the graph. A stream's calls share it."""
        graph = self._graph_of(stream)
        address, room = graph.workspaces.get(stream, (0, 0))
        if room < size:
            memory = runtime().pooled(size)
            graph.held.append(memory)
            address, _ = graph.workspaces[stream] = memory.ptr, size
        return address

    def _graph_of(self, stream: int) -> _Graph:
        capture = runtime().capture_of(stream)
        if capture.number not in self._graphs:
            capture.watch()
            self._graphs[capture.number] = _Graph(capture)
            self._waiting.put(None)  # wakes the thread, to begin polling
        return self._graphs[capture.number]

    def _release_next(self) -> None:
        # An error of the GPU's is raised to whoever next uses it.
        with suppress(Empty, RuntimeError):
            if waiting := self._waiting.get(timeout=_GRAPH_POLL_SECONDS if self._graphs else None):
                event, _ = waiting
                event.synchronize()
        for number, graph in self._graphs.copy().items():
            if graph.capture.ended():
                del self._graphs[number]

    def _release_when_free(self) -> None:
        runtime().ignore_captures()
        while True:
            self._release_next()


@cache
def keeper() -> Keeper:
    return Keeper()
