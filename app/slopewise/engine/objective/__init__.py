"""The cost J: a mean loss over the rows of a design matrix, plus a penalty."""
