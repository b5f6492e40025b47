"""How every adapter that speaks HTTP reads a reply."""

from collections.abc import Mapping

MAX_REPLY_BYTES = 32_000_000


def may_have_acted(status: int) -> bool:
    """302 and 303 commonly follow a POST that was carried out. 408 and 499 say only that somebody stopped waiting."""
    return not 300 <= status < 500 or status in (302, 303, 408, 499)


def retry_after(headers: Mapping[str, str], default: float = 0) -> float:
    wait = headers.get("retry-after", "")
    return float(wait) if wait.isdecimal() else default
