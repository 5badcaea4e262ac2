"""Arrays in, model out. Nothing here knows of HTTP, SQL or files."""
