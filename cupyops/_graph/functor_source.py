"""Writes the struct that map.cuh and reduce.cuh take, with a line for each operation."""

from .._traversals.parameters import cpp_type
from .functor import Functor
from .operations import OPERATIONS

_TEMPLATE = """{includes}
struct {name} {{
  static constexpr int outputs = {outputs}, inputs = {inputs}, tabulated_input = {tabulated};
  static constexpr bool cheap = {cheap};
  static INLINE void prepare() {{ {prepare} }}
  template <{types}>
  static INLINE auto apply({parameters}) {{
    {body}
    return tuple_of({results});
  }}
}};
"""


def _in_cpp(flags: list[bool]) -> list[str]:
    return [str(flag).lower() for flag in flags]


def functor_source(functor: Functor) -> str:
    expression = functor.expression
    values = [f"in{number}" for number in range(len(expression.inputs))]
    parameters = [f"{value.title()} {value}" for value in values]
    body, headers, prepare = list[str](), dict[str, None](), dict[str, None]()
    walks = zip(expression.walk(functor.uniform), expression.walk(functor.repeated))
    for (node, uniform), (_, repeated) in walks:
        row, name, cpp = OPERATIONS[node.operation], f"v{len(body)}", cpp_type(node.compute_dtype)
        arguments = [values[number] for number in node.arguments]
        call = row.cpp.format(
            *arguments, T=cpp, uniform=_in_cpp(uniform), repeated=_in_cpp(repeated)
        )
        body.append(f"const auto {name} = {call};")
        results = len(row.gives(node.compute_dtype))
        values += [name] if results == 1 else [f"get<{i}>({name})" for i in range(results)]
        headers[f'#include "{row.header}"'] = None
        if row.prepare:
            prepare[f"{row.prepare.format(T=cpp)};"] = None
    return _TEMPLATE.format(
        includes="\n".join(headers),
        name=functor.name,
        outputs=len(expression.outputs),
        inputs=len(expression.inputs),
        tabulated=functor.tabulated_input,
        cheap=str(functor.cost.cheap).lower(),
        prepare=" ".join(prepare),
        types=", ".join(f"class In{number}" for number in range(len(expression.inputs))),
        parameters=", ".join(parameters),
        body="\n    ".join(body),
        results=", ".join(values[number] for number in expression.outputs),
    )
