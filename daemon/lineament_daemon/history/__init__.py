"""The production history: a record of each trigger and each counted part, in one SQLite file."""
