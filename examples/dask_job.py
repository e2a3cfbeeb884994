"""Wind speed to power density by vertical column, on a local dask cluster."""

import shutil

import dask.array as da
import numpy as np
from distributed import Client

import cupyops


def main() -> None:
    device = "cuda" if shutil.which("nvidia-smi") else "cpu"
    # (time, level, latitude, longitude)
    speed = da.random.default_rng(0).weibull(2, (8, 37, 181, 360), chunks=(2, -1, -1, -1))
    cubed = cupyops.power(speed, 3, device=device)
    columns = cupyops.transpose(cubed, (0, 2, 3, 1), dtype=np.float32, device=device)
    print(f"{columns.shape} in {columns.npartitions} chunks, nothing computed yet")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        print("dask matches:", da.allclose(columns, (speed**3).transpose(0, 2, 3, 1)).compute())


if __name__ == "__main__":
    main()
