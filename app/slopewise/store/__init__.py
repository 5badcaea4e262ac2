"""Everything that outlives a process: rows in the database and dataset files in storage."""
