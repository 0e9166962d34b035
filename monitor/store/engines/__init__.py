"""What differs between one kind of store and another. Only `store/` imports from here."""
