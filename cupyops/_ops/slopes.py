"""A weight times a power's slopes: its derivatives by the base and by the exponent."""

from functools import partial

from .._core.layout import Layout
from .._plan.power_kernels import plan_slopes
from .._rules import promotion
from .builder import Builder
from .call import RESULT, Buffer, Call, Scalar, Spec

SECOND, WEIGHT, BASE, EXPONENT = 1, 2, 3, 4
_INPUTS = {"weight": WEIGHT, "base": BASE, "exponent": EXPONENT}


def prepare_slopes(spec: Spec) -> Call:
    """The options say which slopes are wanted. They go in `out` and, if both are, in SECOND.

    Those two are new arrays of one layout, with the power's shape and dtype.
    """
    (out, second, *_), (by_base, by_exponent) = spec.operands, spec.options
    assert second in (None, out)
    builder = Builder(spec)
    inputs: dict[str, Buffer | Scalar] = {}
    for name, slot in _INPUTS.items():
        if isinstance(layout := spec.operands[slot], Layout):
            inputs[name] = builder.aligned(Buffer(slot, layout.broadcast_to(out.shape)))
        else:
            inputs[name] = builder.scalar(slot, partial(promotion.as_number, number=out.dtype))
    if out.size:
        layouts = {name: x.layout if isinstance(x, Buffer) else None for name, x in inputs.items()}
        launch = plan_slopes(out, layouts, (by_base, by_exponent), spec.target)
        outputs = Buffer(RESULT, out), second and Buffer(SECOND, second)
        builder.add(launch, *outputs, *inputs.values(), outputs=2 if second else 1)
    return builder.finish(out)
