"""Times published libraries that run on CuPy, on synthetic data: python -m tools.libraries

It needs a GPU, and scikit-learn, SciPy, xarray, cuCIM, sigpy, PyLops and einops. Each workload is a
few of a library's own functions, called as its documentation shows.
"""

import argparse
import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import cupy
import numpy as np

from cupyops._cli.bench.throughput import in_workers, release_memory

from . import outside

Workload: TypeAlias = Callable[[], Any]

ENVIRONMENT = {"SCIPY_ARRAY_API": "1"}  # which SciPy reads as each worker imports it
_TOLERANCE = 1e-3  # float32 sums in another order, through some steps of a solver


def _random(*shape: int, dtype: Any = np.float32) -> Any:
    return cupy.random.default_rng(sum(shape)).random(shape, np.float32).astype(dtype)


def scikit_learn_scaling() -> Workload:
    from sklearn import preprocessing, set_config

    set_config(array_api_dispatch=True)
    samples = _random(500_000, 100)
    scalers = preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.Normalizer
    return lambda: tuple(scaler().fit_transform(samples) for scaler in scalers)


def scikit_learn_models() -> Workload:
    from sklearn import decomposition, discriminant_analysis, metrics, set_config

    set_config(array_api_dispatch=True)
    labels = cupy.arange(200_000) % 5
    samples = _random(200_000, 64) + labels[:, None].astype("f4") * _random(64)

    def fit() -> Any:
        components = decomposition.PCA(8, svd_solver="covariance_eigh").fit(samples)
        model = discriminant_analysis.LinearDiscriminantAnalysis().fit(samples, labels)
        metrics.accuracy_score(labels, model.predict(samples))
        return components.explained_variance_, model.means_

    return fit


def scipy_statistics() -> Workload:
    from scipy import special, stats

    samples = _random(4000, 4000)
    return lambda: (
        stats.zscore(samples),
        stats.kurtosis(samples),
        stats.gmean(samples + 1, axis=1),
        special.logsumexp(samples, axis=1),
    )


def xarray_climate() -> Workload:
    import xarray

    temperature = xarray.DataArray(_random(240, 181, 360), dims=("time", "lat", "lon"))
    area = xarray.DataArray(_random(181), dims="lat")

    def summarise() -> Any:
        anomaly = (temperature - temperature.mean("time")) / temperature.std("time")
        series = anomaly.weighted(area).mean(("lat", "lon"))
        coarse = anomaly.coarsen(lon=4).mean()
        return series.data, coarse.data, anomaly.diff("time").max("time").data

    return summarise


def cucim_images() -> Workload:
    color, filters, metrics, restoration = (
        import_module(f"cucim.skimage.{name}")
        for name in ("color", "filters", "metrics", "restoration")
    )
    picture = _random(2048, 2048, 3)

    def process() -> Any:
        grey = color.rgb2gray(picture)
        smooth = restoration.denoise_tv_chambolle(grey, eps=0, max_num_iter=10)
        likeness = metrics.structural_similarity(grey, smooth, data_range=1)
        return color.rgb2lab(picture), filters.sobel(smooth), likeness

    return process


def sigpy_reconstruction() -> Workload:
    import sigpy.mri

    maps = _random(8, 256, 256) * cupy.exp(1j * _random(8, 1, 256))
    measured = sigpy.fft(maps * _random(256, 256), axes=(-2, -1)) * (_random(256, 1) < 0.5)
    settings = {"lamda": 0.01, "max_iter": 20, "device": sigpy.Device(0), "show_pbar": False}
    return lambda: sigpy.mri.app.SenseRecon(measured, maps, **settings).run()


def pylops_inversion() -> Workload:
    import pylops

    shape = 1024, 1024
    parts = pylops.Laplacian(shape, dtype="f4"), pylops.FirstDerivative(shape, dtype="f4")
    operator = pylops.VStack([pylops.Identity(1024 * 1024, dtype="f4"), *parts], forceflat=True)
    data, solve = operator @ _random(1024 * 1024), pylops.optimization.basic.cgls
    return lambda: solve(operator, data, cupy.zeros(1024 * 1024, "f4"), niter=10, tol=0)[0]


def einops_patches() -> Workload:
    import einops

    images = _random(64, 3, 224, 224)
    return lambda: (
        einops.rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16),
        einops.reduce(images, "b c (h 2) (w 2) -> b c h w", "max"),
        einops.reduce(images, "b c h w -> c", "mean"),
    )


WORKLOADS = {
    function.__name__: function
    for function in (
        *(scikit_learn_scaling, scikit_learn_models, scipy_statistics, xarray_climate),
        *(cucim_images, sigpy_reconstruction, pylops_inversion, einops_patches),
    )
}


@cache
def _runs(name: str) -> dict[str, outside.Run]:
    return dict.fromkeys(
        [outside.STOCK, outside.ACCELERATED], partial(outside.timed, WORKLOADS[name]())
    )


def _check(name: str) -> None:
    outside.check(name, _runs(name), _TOLERANCE)
    release_memory()


def _seconds(name: str) -> dict[str, float]:
    seconds = outside.warm_seconds(_runs(name))
    release_memory()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    names = parser.parse_args().workloads or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    os.environ.update(ENVIRONMENT)
    print(outside.table(names, in_workers(_check, _seconds, [(name,) for name in names])))


if __name__ == "__main__":
    main()
