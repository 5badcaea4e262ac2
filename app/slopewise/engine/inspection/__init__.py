"""Looking at a finished model: its weights, its shape, its soundness and how it does."""
