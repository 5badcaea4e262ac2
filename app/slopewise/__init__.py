"""Slopewise trains readable linear models behind a REST API."""
