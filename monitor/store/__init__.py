"""The database: all SQL, the migrations and the single writer."""
