-- An id is given out under the write lock, which both engines have, and not by a sequence.
CREATE TABLE last_incident (id BIGINT NOT NULL);
INSERT INTO last_incident VALUES (nextval('incident_ids') - 1);
DROP SEQUENCE incident_ids;
ALTER TABLE golden_replays ALTER id DROP DEFAULT;
DROP SEQUENCE golden_replay_ids;
