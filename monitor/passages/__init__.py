"""What makes two passages the same: text, id, overlap and source. No database."""
