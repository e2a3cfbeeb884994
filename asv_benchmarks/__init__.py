"""The asv dashboard. It shares its cases and timer with `python -m cupyops bench`."""
