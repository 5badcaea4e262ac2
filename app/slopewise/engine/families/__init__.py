"""A family says how raw scores relate to a target: its loss, its link and its metrics."""
