"""Each solver yields one update per iteration, and returns when it can do no better."""
