"""From a call's typed graph to its Plan: the launches, in order, and their temporaries."""
