"""Keeps memory alive for as long as the GPU may use it, where its owner cannot know that."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from .driver import runtime
from .graphs import Capture

_GRAPH_POLL_SECONDS = 0.05


class _Wait(NamedTuple):
    event: Any
    device: int
    held: Any


@dataclass
class _Graph:
    capture: Capture
    device: int
    held: list[Any] = field(default_factory=list)
    workspaces: dict[int, tuple[int, int]] = field(default_factory=dict)  # stream: address, size


class Keeper:
    """Finalisers call it, so it takes no lock."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[_Wait | None] = SimpleQueue()
        self._graphs: dict[int, _Graph] = {}
        # A daemon, and no executor: those refuse work once the main thread has ended.
        Thread(target=self._release_when_free, name="cupyops-keeper", daemon=True).start()

    def keep(self, thing: Any, stream: int) -> None:
        """Until the work now in `stream` is done; or, under capture, until the graph is gone."""
        if runtime().capturing(stream):
            self._graph_of(stream).held.append(thing)
        else:
            self._waiting.put(_Wait(runtime().mark(stream), runtime().current_device(), thing))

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
            self._graphs[capture.number] = _Graph(capture, runtime().current_device())
            self._waiting.put(None)  # wakes the thread, to begin polling
        return self._graphs[capture.number]

    def _release_next(self) -> None:
        # An error of the GPU's is raised to whoever next uses it.
        with suppress(Empty, RuntimeError):
            if waiting := self._waiting.get(timeout=_GRAPH_POLL_SECONDS if self._graphs else None):
                runtime().set_device(waiting.device)  # or CUDA would open a context on GPU 0
                waiting.event.synchronize()
        for number, graph in self._graphs.copy().items():
            if graph.capture.ended():
                with suppress(RuntimeError):
                    runtime().set_device(graph.device)
                del self._graphs[number]

    def _release_when_free(self) -> None:
        runtime().ignore_captures()
        while True:
            self._release_next()


@cache
def keeper() -> Keeper:
    return Keeper()
