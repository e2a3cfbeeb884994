"""The benchmark behind `cupyops bench` and the asv dashboard."""
