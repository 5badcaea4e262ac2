"""Grows models of rules, from which the long model is merged.

`ensemble.py` decides how many to grow, and on which rows. `growth.py` grows one, in rounds:

1. `candidates.py` makes a shortlist of new rules. It draws `parents.py` and `bases.py`, and
   `screening.py` scores every way to extend one by the other.
2. `rule_model.py` adds the best of those, refits under `rule_penalty.py`, and drops idle rules.

`tables.py` and `pockets.py` find the detail that rules cannot reach.
"""
