"""`forget`: erases a person, a document or a pipeline from all that ragmon keeps."""
