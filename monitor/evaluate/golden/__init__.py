"""Golden sets: questions, each with the passages that answer it."""
