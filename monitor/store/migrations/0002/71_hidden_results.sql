-- Requests whose results were not logged, which may or may not have been empty.
ALTER TABLE traffic_rollups ADD COLUMN hidden BIGINT DEFAULT 0;
