"""MOOCRep: text vectors trained on a catalogue's edges and on concept complexity."""
