"""The benchmark behind `python -m cupyops bench` and the asv dashboard."""
