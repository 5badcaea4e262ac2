"""Fits a recipe to its training rows, and scores it on the rows that it left out."""
