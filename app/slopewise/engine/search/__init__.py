"""The feature search, which proposes the curves, tables and rules that a plain model misses.

`proposer.py` runs these stages for the *final* recipe, which gives the stored model, and for each
outer fold's. The *plain* model has only the terms that a recipe had before the search.

1. `data.py` reads the recipe's training rows into memory, with its plain terms.
2. `growing/` grows a few models of rules, each on part of those rows.
3. `merging.py` finds the few rules that reproduce their average. `long_steps.py` writes those as
   steps, which are the *long model*.
4. `shortening/` distils the long model into *short models*, which `models_by_size.py` holds.
5. `sizing.py` has each size scored on the outer folds' test rows (`size_scoring.py`), and chooses
   one from that table (`size_losses.py`).

The stages share `rules.py` and `variables.py` for what a rule may say. Their arithmetic is in
`scaled_scores.py`, `working_fit.py` with its `plain_terms.py` and `active_rows.py`, and
`selection.py`.
"""
