"""The feature search: it proposes steps, which ordinary training then fits."""
