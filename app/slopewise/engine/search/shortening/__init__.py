"""Distils a long model into short ones, which a person can read.

1. `teacher.py` takes the long model's scores as the target. They have no noise to chase.
2. `stepwise.py` chooses a few terms that follow them. `offers.py` finds terms to add, `pruning.py`
   removes them, and `least_squares.py` keeps the fit up to date.
3. `parts.py` gathers those terms into curves, bands and sentences.
4. `short_model.py` scores the result on other rows, and writes it as steps.
"""
