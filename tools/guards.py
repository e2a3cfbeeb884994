"""Remove each guard of the cache in turn, and see a test fail: python -m tools.guards"""

import sys

from .altered import ROOT, fails_tests

_BACKEND, _TORCH = "_runtime/backend.py", "_backends/tensors/state.py"
_FAMILIES, _HAZARDS, _SYMBOLS = "_runtime/families.py", "_runtime/hazards.py", "_core/symbols.py"
_PLAIN = "_runtime/descriptions.py"
_TESTS = (
    "runtime/test_guards",
    "runtime/test_families",
    "schedule/test_stores",
    "runtime/test_untuned",
)

# A guard: its file, its text, what takes its place, and words that pick the tests.
GUARDS = {
    "an array's shape": (_PLAIN, "= x{number}.shape,", "= (),", "arrays"),
    "an array's strides": (_PLAIN, " x{number}.strides,", "", "arrays"),
    "an array's dtype": (_PLAIN, "x{number}.dtype{device}", "0{device}", "arrays"),
    "an array's device": (_PLAIN, "{device}", "", "arrays"),
    "an array's low bits": (_PLAIN, "bits |= (", "(", "arrays"),
    "an array's alignment": (_HAZARDS, "values[slot] % modulus != remainder", "False", "arrays"),
    "a tuned plan's alignment": (_HAZARDS, "not is_tuned and ", "", "arrays"),
    "a whole element": (_HAZARDS, "(slot, size, 0) if", "(slot, 1, 0) if", "untuned"),
    "one block's overlap": (_HAZARDS, "if reads_first else used", "", "untuned"),
    "a subclass": (_BACKEND, "type(array), alignment", "alignment", "arrays"),
    "a Python scalar's kind": (_BACKEND, "(kind, scalar)", "(0, scalar)", "arrays"),
    "a NumPy scalar's dtype": (_BACKEND, "(scalar.dtype, scalar)", "(0, scalar)", "arrays"),
    "a scalar's value": ("_runtime/executable.py", "key = value if", "key = 0 if", "arrays"),
    "the options": (_PLAIN, "prepare, options, {desc", "prepare, (), {desc", "arrays"),
    "overlap": ("_runtime/entry.py", "if self._distances else", "if True else", "arrays"),
    "the distance": ("_runtime/entry.py", "detail = tuple(distances.items())", "pass", "arrays"),
    "a harmless overlap": (_HAZARDS, "0 if harmless else None", "0", "extent"),
    "an overlap of two outs": (_HAZARDS, "other not in written and ", "", "stores"),
    "an overlap with a reduction": (_HAZARDS, "not last.in_step or ", "", "stores"),
    "an overlap in an earlier launch": (_HAZARDS, " for s in earlier ", " for s in () ", "stores"),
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
    "a family's descriptions": (_FAMILIES, "len(part[0]), part[2:]", "len(part[0])", "extent"),
    "a family's rank": (_FAMILIES, "len(part[0]), part[2:]", "part[2:]", "extent"),
    "a family's guard": (_FAMILIES, "place, place.guard", "place, None", "tensors"),
    "a piece's alignment": (
        _FAMILIES,
        " or not are_aligned(piece.alignments, values)",
        "",
        "extent",
    ),
    "a piece's distances": (_FAMILIES, "piece.distances != distances or ", "", "untuned"),
    "a pattern": (_FAMILIES, "difference.confine(0, 0)", "pass", "extent"),
    "a piece's overlap": (_FAMILIES, "if sizes[HAZARDS] and ", "if False and ", "extent"),
    "a piece under capture": (_FAMILIES, "self._is_captured()", "False", "extent"),
    "a comparison in a trace": (_SYMBOLS, "if abs(other) < UNBOUNDED:", "if False:", "traced"),
    "a value in a trace": (_SYMBOLS, "self.confine(self.value, self.value)", "pass", "traced"),
    "8-bit floats": ("_accelerate/torch/rules.py", "out.dtype.name in FLOAT8", "False", "float8"),
}


def is_tested(file: str, text: str, instead: str, words: str) -> bool:
    source = (ROOT / "cupyops" / file).read_text().replace(text, instead)
    tests = [*(f"tests/{name}.py" for name in _TESTS), "-k", f"({words}) and not up_to_date"]
    return fails_tests(f"cupyops/{file}", source, tests)


def main() -> None:
    if is_tested(
        _BACKEND, "", "", "arrays or tensors or extent or float8 or stores or traced or untuned"
    ):
        sys.exit("the tests fail with every guard in place")
    untested = [name for name, guard in GUARDS.items() if not is_tested(*guard)]
    if untested:
        sys.exit(f"no test fails without: {', '.join(untested)}")
    print(f"a test fails without each of the {len(GUARDS)} guards")


if __name__ == "__main__":
    main()
