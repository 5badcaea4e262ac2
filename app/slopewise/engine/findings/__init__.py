"""What a user should know about a model. Clean data gets none of these."""
