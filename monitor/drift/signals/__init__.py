"""What is measured on each request. One file a kind of fault."""
