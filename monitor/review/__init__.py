"""The weekly loop: sample requests, take labels, and judge recall against its baseline."""
