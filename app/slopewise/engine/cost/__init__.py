"""The cost J: a mean loss over rows, plus a penalty on the weights."""
