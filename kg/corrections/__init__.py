"""The corrections table: edits of its file, and its application to a catalogue."""
