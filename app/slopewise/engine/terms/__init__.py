"""From columns and steps to the groups of terms that a model weighs."""
