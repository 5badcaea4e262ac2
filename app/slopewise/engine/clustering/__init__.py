"""k-means on the same design matrix as every other fit."""
