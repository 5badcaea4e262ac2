"""What every router shares: access, errors, request bodies, paging and operations."""
