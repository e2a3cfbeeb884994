"""Print versions, the device, the kernel cache's location and what is missing."""

import argparse
import platform
from importlib.metadata import distributions

import cupyops

from ..._runtime.directory import cache_directory
from ..._runtime.driver import device_facts, runtime
from ..._runtime.sources import SOURCE_DIRECTORY

_OPTIONAL = ("torch", "jax", "dask", "xarray")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _gpu_lines() -> dict[str, str]:
    try:
        cuda = runtime().cupy.cuda
    except RuntimeError as error:
        return {"GPU": "none usable, so only NumPy arrays work", "missing": str(error)}
    major, minor = divmod(cuda.runtime.driverGetVersion(), 1000)
    lines = {
        "driver": f"CUDA {major}.{minor // 10}",
        "NVRTC": "{}.{}".format(*cuda.nvrtc.getVersion()),
    }
    for index in range(runtime().device_count):
        gpu, facts = cuda.runtime.getDeviceProperties(index), device_facts(index)
        lines[f"cuda:{index}"] = (
            f"{gpu['name'].decode()}, sm_{facts.architecture}, "
            f"{facts.multiprocessors} multiprocessors, {gpu['totalGlobalMem'] / 2**30:.0f} GiB "
            f"at {facts.bandwidth / 1e9:,.0f} GB/s"
        )
    return lines | {"missing": "nothing"}


def run(arguments: argparse.Namespace) -> None:
    # Of two copies of a package, Python imports the first on its path.
    versions = {package.name: package.version for package in reversed([*distributions()])}
    cupy = [
        f"{version} ({name})" for name, version in versions.items() if name.split("-")[0] == "cupy"
    ]
    lines = {
        "cupyops": cupyops.__version__,
        "Python": platform.python_version(),
        "NumPy": versions["numpy"],
        "CuPy": ", ".join(cupy) or "not installed",
        **{name: versions.get(name, "not installed (optional)") for name in _OPTIONAL},
        "CUDA sources": str(SOURCE_DIRECTORY),
        "kernel cache": str(cache_directory()),
        **_gpu_lines(),
    }
    for name, value in lines.items():
        print(f"{name:<14}{value}")
