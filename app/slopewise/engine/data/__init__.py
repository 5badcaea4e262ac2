"""Tables, the roles of their columns, and how their rows are split and visited."""
