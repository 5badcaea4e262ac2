"""Turns a finished fit into a stored model, with its metrics, uncertainty and findings."""
