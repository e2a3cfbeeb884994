"""Compiles a kernel for a GPU that need not be present."""

from collections import namedtuple

from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import nvrtc

from cupyops._codegen import sources

Compiled = namedtuple("Compiled", "cubin ptx log")


def compile_for(kernel, architecture, *more_options):
    """Under the options that cupy.RawModule would use."""
    program = nvrtc.createProgram(sources.code(kernel), "kernel.cu", (), ())
    added = ("-ftz=true", "--device-as-default-execution-space", f"-arch=sm_{architecture}")
    if nvrtc.getVersion() >= (12, 9):  # a hit in the driver's cache would leave the log empty
        added += ("--no-cache",)
    try:
        nvrtc.addNameExpression(program, kernel.name)
        options = assemble_cupy_compiler_options(sources.nvrtc_options(kernel))
        nvrtc.compileProgram(program, options + added + more_options)
        ptx = nvrtc.getPTX(program).decode()
        return Compiled(nvrtc.getCUBIN(program), ptx, nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
