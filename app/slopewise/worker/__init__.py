"""Takes jobs from the queue and trains them, outside the API's process."""
