"""Compiles a kernel for a GPU that need not be present."""

from collections import namedtuple

from cuda.pathfinder import find_nvidia_header_directory
from cupy._core import core
from cupy.cuda import nvrtc

from cupyops._runtime import sources

Compiled = namedtuple("Compiled", "cubin ptx log")


def compile_for(kernel, architecture, *more_options):
    options = *sources.nvrtc_options(kernel), *more_options
    return _compile(sources.code(kernel), kernel.name, architecture, *options)


def ptx_of_cupys(expression, operand):
    """What the installed CuPy makes of a bfloat16 expression of x[0] and x[1], of that C++ type."""
    headers = "#include <cupy/carray.cuh>\n#include <cupy/bfloat16.cuh>\n"
    code = f"{headers}__global__ void probe(bfloat16* out, {operand}* x) {{ *out = {expression}; }}"
    return _compile(code, "probe", 90, "--std=c++17").ptx


def with_cupys_options(architecture, *options):
    """Those that cupy.RawModule would use."""
    headers = core._get_header_dir_path(), find_nvidia_header_directory("cudart")
    options = *core._get_cccl_include_options(), *options, *(f"-I{path}" for path in headers)
    added = ("-ftz=true", "--device-as-default-execution-space", f"-arch=sm_{architecture}")
    if nvrtc.getVersion() >= (12, 9):  # a hit in the driver's cache would leave the log empty
        added += ("--no-cache",)
    return options + added


def _compile(code, name, architecture, *options):
    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    try:
        nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, with_cupys_options(architecture, *options))
        ptx = nvrtc.getPTX(program).decode()
        return Compiled(nvrtc.getCUBIN(program), ptx, nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
