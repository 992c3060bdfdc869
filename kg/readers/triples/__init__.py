"""General graphs: triples, edge lists, OpenKE, Neo4j import files and RDF."""

from kg.readers.triples.assembly import read_triples

__all__ = ["read_triples"]
