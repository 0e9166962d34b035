"""The store in one DuckDB file. A backup of either kind of store is such a file too."""
