-- Who sent a span and what it is called, to say what arrived where nothing is a retrieval.
ALTER TABLE spans_padded ADD COLUMN service VARCHAR;
ALTER TABLE spans_padded ADD COLUMN name VARCHAR;
CREATE OR REPLACE VIEW spans AS SELECT * EXCLUDE (padding) FROM spans_padded WHERE padding IS NULL;
