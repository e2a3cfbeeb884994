"""Streams whose work is done at once, unless a graph is capturing it."""

import itertools
import threading
import weakref

_numbers = itertools.count()
_streams = weakref.WeakValueDictionary()
_state = threading.local()


class Graph:
    def __init__(self):
        self.number, self.launches = next(_numbers), []

    def launch(self, stream=None):
        for launch in self.launches:
            launch()


class Capture:
    def __init__(self, graph):
        self.number, self._graph = graph.number, weakref.ref(graph)

    def watch(self):
        pass

    def ended(self):
        return self._graph() is None


class Stream:
    def __init__(self):
        self.ptr, self.recording = 16 * next(_numbers), None
        _streams[self.ptr] = self

    def use(self):
        _state.current = self

    def __enter__(self):
        self._outer = current()
        self.use()
        return self

    def __exit__(self, *error):
        self._outer.use()

    def synchronize(self):
        pass

    def begin_capture(self):
        self.recording = Graph()

    def end_capture(self):
        graph, self.recording = self.recording, None
        return graph


_NULL = Stream()


def current():
    return getattr(_state, "current", _NULL)


def by_number(number):
    return _streams[number]
