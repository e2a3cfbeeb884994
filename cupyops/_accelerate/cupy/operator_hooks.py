"""The hooks on `ndarray`'s operators.

They would reach the hook on ufuncs anyway, but this way is shorter. With a scalar on the right,
CuPy's goes round through NumPy, which takes longer than a small kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.table import ARITHMETIC, COMPARISONS, SPECIAL_POWERS
from ..._runtime import admission
from ..._runtime.calls import RUNNERS
from ..._runtime.generated import Code, function_of
from ..._schedule.plan import FallbackError
from .internals import SCALAR_IDS, Hook, Undo, cupy, fusion, ndarray, override
from .lowering import prepare_ufunc
from .ufunc_hook import call_ufunc, leave_usual, usual, vet

Method = Callable[..., Any]
_UNARY = {"neg": cupy.negative, "abs": cupy.absolute, "invert": cupy.invert}
# By the prefix of a method's name, the ufunc's `out` and its inputs.
_FORMS = {"": ("None", "self, other"), "r": ("None", "other, self"), "i": ("self", "self, other")}
_OPERATOR = """\
if type(self) is not ndarray{or_other_is_not_plain}:
    return own({parameters})
if admission.paused_calls > 0 or is_fusing():
    return call_ufunc(ufunc, {arguments})
try:
    return runners[{count}](prepare, options, ({out}, {inputs}), vet)
except FallbackError as fallback:
    reason = fallback.reason
return leave(ufunc, reason, ({arguments},))"""
_OR_OTHER_IS_NOT_PLAIN = " or (type(other) is not ndarray and id(type(other)) not in scalars)"
_SHARED = {
    "__name__": __name__,
    "__package__": __package__,  # by which a warning looks past the hook's frame
    "ndarray": ndarray,
    "scalars": SCALAR_IDS,
    "admission": admission,
    "is_fusing": fusion.is_fusing,
    "call_ufunc": call_ufunc,
    "runners": RUNNERS,
    "prepare": prepare_ufunc,
    "vet": vet,
    "leave": leave_usual,
    "FallbackError": FallbackError,
}


def _operator(ufunc: Any, own: Method, out: str, inputs: str) -> Method:
    parameters = "self, other" if ufunc.nin > 1 else "self"
    text = _OPERATOR.format(
        or_other_is_not_plain=_OR_OTHER_IS_NOT_PLAIN if ufunc.nin > 1 else "",
        parameters=parameters,
        arguments=inputs if out == "None" else f"{inputs}, {out}",
        count=1 + ufunc.nin,
        out=out,
        inputs=inputs,
    )
    constants = {"ufunc": ufunc, "options": usual(ufunc), "own": own}
    return function_of("operator", parameters, Code(text, constants), _SHARED)


def _numpys_protocol() -> Method:
    """By which NumPy's ufuncs and scalars reach CuPy. CuPy's own first imports much of SciPy."""
    own = ndarray.__array_ufunc__

    def method(self: Any, ufunc: Any, form: Any, /, *inputs: Any, **keywords: Any) -> Any:
        if form == "__call__" and not keywords and type(ufunc) is np.ufunc:
            cupys = vars(cupy).get(ufunc.__name__)
            for x in inputs:
                if not (type(x) is ndarray or id(type(x)) in SCALAR_IDS):
                    break
            else:
                if type(cupys) is cupy.ufunc:
                    return call_ufunc(cupys, *inputs)
        return own(self, ufunc, form, *inputs, **keywords)

    return method


def _power_operator() -> Method:
    own = ndarray.__pow__
    power = _operator(cupy.power, own, *_FORMS[""])
    special = {
        kind: {y: _operator(getattr(cupy, name), own, "None", "self") for y, name in names.items()}
        for kind, names in SPECIAL_POWERS.items()
    }

    def operator(self: Any, other: Any, modulo: Any = None) -> Any:
        if type(self) is ndarray and (type(other) is ndarray or id(type(other)) in SCALAR_IDS):
            if not (type(other) in special and other in special[type(other)]):
                return power(self, other)
            if self.dtype.kind in "fc":  # any other may first be given another dtype
                return special[type(other)][other](self)
        return own(self, other, modulo)

    return operator


def hook_operators() -> Undo:
    methods = {"__pow__": _power_operator(), "__array_ufunc__": _numpys_protocol()}
    forms = [(f"__{stem}__", ufunc, ("None", "self")) for stem, ufunc in _UNARY.items()]
    for row in (*ARITHMETIC, *COMPARISONS):
        for prefix in _FORMS if row in ARITHMETIC else [""]:
            forms.append((f"__{prefix}{row.stem}__", getattr(cupy, row.ufunc), _FORMS[prefix]))
    for name, ufunc, form in forms:
        methods[name] = _operator(ufunc, getattr(ndarray, name), *form)
    return override(methods)


def hooks() -> dict[str, Hook]:
    return {"ndarray's operators": hook_operators}
