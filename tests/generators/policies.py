"""Plans under another policy, for the tests and the stress run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from cupyops._runtime import cache
from cupyops._traversals.policy import POLICIES, Policy, UntunedShape


def _avoiding(waste: str) -> dict[str, Any]:
    names = "overhead_costs", "arithmetic_costs"
    return {name: getattr(Policy(), name)._replace(**{waste: 1e6}) for name in names}


AT_ONCE: dict[str, Any] = {"calls_before_search": 0}
TUNED: dict[str, Any] = {"untuned": UntunedShape(max_bytes=0)}  # as if no call were small
KERNELS: dict[str, dict[str, Any]] = {"untuned": {}, "tuned": TUNED}  # that a small call may get
# Even small arrays get the tile that a large one's first call would.
HEURISTIC = {"calls_before_search": Policy().calls_before_search, "min_guessed_bytes": 0}
# Every tile that can be transposed in registers is.
TRANSPOSING = AT_ONCE | {"min_transposed_bytes": 4} | _avoiding("gathering")
# Every tile that needs a halo stores its own rows' ends instead.
NO_HALOS = AT_ONCE | {"max_halo_share": 0} | _avoiding("halo")
BOXED = AT_ONCE | {"box_traffic": 0}  # boxes are taken even where a gather would do as well
SMALL_WORKSPACE: dict[str, Any] = {"in_place_bytes": 24 << 10, "min_marker_spacing": 5}


@contextmanager
def policy(**changes: Any) -> Iterator[None]:
    changed = {name: own._replace(**changes) for name, own in POLICIES.items()}
    cache.clear()
    with patch.dict(POLICIES, changed):
        yield
    cache.clear()
