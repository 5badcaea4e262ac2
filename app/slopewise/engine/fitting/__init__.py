"""Regression and classification, from encoded rows to a finished model."""
