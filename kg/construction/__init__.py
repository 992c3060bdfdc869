"""Graph construction from a catalogue: tagging, edges, complexity and the mention index."""
