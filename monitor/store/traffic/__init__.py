"""The large tables: requests, and what arrives with them."""
