"""The reader of Moodle backups."""
