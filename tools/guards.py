"""Remove each guard of the cache in turn, and see a test fail: python -m tools.guards"""

import sys

from .altered import ROOT, fails_tests

_CUPY, _TORCH = "_backends/cupy/arrays.py", "_backends/torch/state.py"
_REGISTRY, _RESIDENT = "_backends/registry.py", "_runtime/calls.py"
_GROWTH = "_traversals/growth.py"

# A guard: its file, its text, what takes its place, and words that pick the tests.
GUARDS = {
    "an array's shape": (_CUPY, "return (array.shape,", "return ((),", "arrays"),
    "an array's strides": (
        _CUPY,
        "array.strides, array.dtype, type",
        "array.dtype, type",
        "arrays",
    ),
    "an array's dtype": (_CUPY, "array.dtype, type(array)", "type(array)", "arrays"),
    "an array's type": (_CUPY, "type(array), alignment", "alignment", "arrays"),
    "an array's alignment": (_CUPY, "alignment, device)", "device)", "arrays"),
    "an array's device": (_CUPY, "alignment, device)", "alignment)", "arrays"),
    "a Python scalar's kind": (_REGISTRY, "(kind, scalar)", "(0, scalar)", "arrays"),
    "a NumPy scalar's dtype": (_REGISTRY, "(scalar.dtype, scalar)", "(0, scalar)", "arrays"),
    "a scalar's value": ("_runtime/executable.py", "key = value if", "key = 0 if", "arrays"),
    "the options": (_RESIDENT, "[prepare, options]", "[prepare, ()]", "arrays"),
    "overlap": ("_runtime/entry.py", "if distances else", "if True else", "arrays"),
    "the distance": (
        "_runtime/entry.py",
        "(self, *distances.items())",
        "(self,)",
        "arrays",
    ),
    "a harmless overlap": ("_runtime/entry.py", "0 if x == twin else None", "0", "extent"),
    "a grown out's overlap": (
        _RESIDENT,
        "tuple(map(described, operands)), executable",
        "self.entry._operands, executable",
        "extent",
    ),
    "a tensor's shape": (_TORCH, "return (tensor.shape,", "return ((),", "tensors"),
    "a tensor's alignment": (_TORCH, "address % SECTOR if", "0 if", "tensors"),
    "a tensor's memory": (_TORCH, "if address else None", "", "tensors"),
    "a tensor's strides": (_TORCH, "[list(tensor.stride())]", "[[None] * tensor.ndim]", "tensors"),
    "PyTorch's check": (_TORCH, "if not check(operands[slot])", "if False", "tensors"),
    "the gradient mode": (_TORCH, "(requires_grad and is_grad_enabled())", "False", "tensors"),
    "a tangent": (_TORCH, "or forward_ad._current_level >= 0", "", "tensors"),
    # PyTorch's check sees a mode too, so the two go together.
    "a dispatch mode": (
        _TORCH,
        "or modes_in_force()\n        ):\n            return False\n"
        "        for slot, check in checks",
        "):\n            return False\n        for slot, check in ()",
        "tensors and dispatch",
    ),
    "the widest extent": (_RESIDENT, "and extent <= model.growth.most", "", "extent"),
    "an extent of 1": (_RESIDENT, "if extent < 2:", "if extent < 1:", "extent"),
    "a grown operand's order": (_GROWTH, "and in_order ", "", "extent"),
    "the outermost axis": (_GROWTH, "and outermost ", "", "extent"),
    "a grown operand's bounds": (_GROWTH, "tuple(bounds)", "()", "extent"),
    "8-bit floats": ("_accelerate/overrides.py", "out.dtype.name in FLOAT8", "False", "float8"),
}


def is_tested(file: str, text: str, instead: str, words: str) -> bool:
    source = (ROOT / "cupyops" / file).read_text().replace(text, instead)
    tests = ["tests/runtime/test_guards.py", "-k", f"({words}) and not up_to_date"]
    return fails_tests(f"cupyops/{file}", source, tests)


def main() -> None:
    if is_tested(_CUPY, "", "", "arrays or tensors or extent or float8"):
        sys.exit("the tests fail with every guard in place")
    untested = [name for name, guard in GUARDS.items() if not is_tested(*guard)]
    if untested:
        sys.exit(f"no test fails without: {', '.join(untested)}")
    print(f"a test fails without each of the {len(GUARDS)} guards")


if __name__ == "__main__":
    main()
