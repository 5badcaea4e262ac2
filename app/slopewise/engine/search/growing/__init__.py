"""Grows models of rules, from which the long model is merged.

`ensemble.py` decides how many to grow, and on which rows. `growth.py` grows one, in rounds. Each
round takes a shortlist from `candidates.py`, which `screening.py` has scored, and refits under
`rule_penalty.py`. `tables.py` and `pockets.py` find the detail that rules cannot reach.
"""
