"""Ids that say what they name, and that any process can make without asking another."""

import secrets


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"
