"""Answers for new rows: values, probabilities, warnings, explanations and intervals."""
