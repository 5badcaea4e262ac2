"""Trained models over HTTP: reading, aliases, prediction, insight, import and export."""
