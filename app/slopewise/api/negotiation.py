"""Choosing an answer's media type from the Accept header (RFC 9110, section 12.5.1)."""

import re
from functools import lru_cache

_QUALITY = re.compile(r";\s*q\s*=\s*(\d*\.?\d+)")


@lru_cache(maxsize=64)
def preferred_type(accept: bytes, offered: tuple[str, ...]) -> str:
    """The offered type of the highest quality, or the first if none is acceptable.

    Among equals, a type that is named beats one that a wildcard covers, and then the earlier wins.
    """
    listed: dict[str, tuple[float, int]] = {}
    for place, entry in enumerate(accept.decode("latin-1").lower().split(",")):
        quality = _QUALITY.search(entry)
        name = entry.partition(";")[0].strip()
        listed.setdefault(name, (float(quality[1]) if quality else 1.0, place))

    def rank(kind: str) -> tuple[float, int, int]:
        for vagueness, name in enumerate([kind, f"{kind.partition('/')[0]}/*", "*/*"]):
            if name in listed:
                quality, place = listed[name]
                return quality, -vagueness, -place
        return 0, 0, 0

    best = max(offered, key=rank)
    return best if rank(best)[0] else offered[0]
