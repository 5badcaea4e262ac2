"""Training jobs: start one, follow it, and read how its cost fell."""
