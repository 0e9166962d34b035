"""ragmon: tells a team when their RAG system starts retrieving worse, and why."""
