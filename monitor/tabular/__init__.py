"""Tables as people save them: one reader for every format, and a safe CSV writer."""
