"""From columns and steps to the terms of a model, and from rows to a design matrix."""
