"""``kg report``: an offline HTML page with a catalogue's structure and curriculum findings."""
