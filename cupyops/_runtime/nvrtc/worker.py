"""The script that a worker runs. It reads one request, and writes the result unless that fails."""

import ctypes
import marshal
import os
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p


def _compile(
    library: str,
    source: str,
    file: str,
    options: tuple[str, ...],
    names: tuple[str, ...],
    method: str,
) -> tuple[bytes, dict[str, str]]:
    """The cubin or the PTX, and each kernel's mangled name."""
    nvrtc, program = ctypes.CDLL(library), c_void_p()

    def call(function: str, *arguments: object) -> None:
        if status := nvrtc[f"nvrtc{function}"](*arguments):
            sys.exit(status)

    call("CreateProgram", byref(program), source.encode(), os.fsencode(file), 0, None, None)
    for name in names:
        call("AddNameExpression", program, name.encode())
    listed = (c_char_p * len(options))(*map(os.fsencode, options))
    call("CompileProgram", program, len(options), listed)
    mangled = {name: c_char_p() for name in names}
    for name, found in mangled.items():
        call("GetLoweredName", program, name.encode(), byref(found))
    call(f"Get{method.upper()}Size", program, byref(size := c_size_t()))
    call(f"Get{method.upper()}", program, code := ctypes.create_string_buffer(size.value))
    # CuPy drops the last byte too, which is a zero.
    return code.raw[:-1], {name: (found.value or b"").decode() for name, found in mangled.items()}


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)  # the program comes first, where the cores are few
    sys.stdout.buffer.write(marshal.dumps(_compile(*marshal.load(sys.stdin.buffer))))
