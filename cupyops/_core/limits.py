"""The one way to refuse what a kernel has no room for."""


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"too many {what}: {count}, where the limit is {limit}")
