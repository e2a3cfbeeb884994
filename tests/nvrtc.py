"""Compiles a kernel for a GPU that need not be present."""

from cupy.cuda import nvrtc

from cupyops._exec import sources


def compile_for(kernel, architecture):
    """The cubin and the PTX, under the options that cupy.RawModule would use."""
    program = nvrtc.createProgram(sources.code(kernel), kernel.source, (), ())
    added = ("-ftz=true", "--device-as-default-execution-space", f"-arch=sm_{architecture}")
    try:
        nvrtc.addNameExpression(program, kernel.expression)
        nvrtc.compileProgram(program, sources.nvrtc_options(kernel) + added)
        return nvrtc.getCUBIN(program), nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
