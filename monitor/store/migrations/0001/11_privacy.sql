-- The privacy rules of the daemon that last ran here. A command that lacks one may store nothing.
CREATE TABLE privacy_rules (rule VARCHAR NOT NULL);
