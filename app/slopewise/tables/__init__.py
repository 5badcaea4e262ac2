"""Files and JSON rows in, typed columns out. Training and prediction share the same rules."""
