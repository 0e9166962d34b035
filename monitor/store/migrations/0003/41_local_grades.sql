ALTER TABLE answer_grades ADD COLUMN local BOOLEAN DEFAULT false;
