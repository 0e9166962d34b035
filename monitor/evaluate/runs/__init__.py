"""A retriever's results, from a file or asked for live."""
