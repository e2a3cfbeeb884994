"""Layouts, dtypes and facts about GPUs: what every other layer speaks in."""
