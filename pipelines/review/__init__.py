"""The review queue: what a teacher should check first, and the record of their decisions."""
