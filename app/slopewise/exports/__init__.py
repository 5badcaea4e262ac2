"""A model as code that runs without Slopewise: one SQL query, or one Python module."""
