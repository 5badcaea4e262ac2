"""Applies a person's edits to a model's features, and measures what they cost."""
