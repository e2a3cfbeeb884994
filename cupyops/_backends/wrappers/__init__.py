"""Objects that hold arrays: those of dask, xarray, pandas and SciPy."""
