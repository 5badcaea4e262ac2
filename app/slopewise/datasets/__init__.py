"""Datasets: upload a table, see how it was read, and page through its rows."""
