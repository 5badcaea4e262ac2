"""The Idempotency-Key header, which makes it safe to send a request again."""

from hashlib import sha256
from typing import Annotated, Any

import orjson
from fastapi import Header

from slopewise.store.idempotency import Idempotency

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any unique text. A repeat with the same key returns what the first made.",
    ),
]


def idempotency(key: str | None, *request: Any) -> Idempotency | None:
    """`request` is whatever, as JSON, tells this request from a different one."""
    if not key:
        return None
    return Idempotency(key, sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS)).hexdigest())
