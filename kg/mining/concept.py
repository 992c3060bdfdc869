"""The result type of concept mining."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class MinedConcept:
    """A concept's name, aliases and defining sentence (empty if none was found)."""

    name: str
    aliases: list[str] = field(default_factory=list)
    definition: str = ""
    definition_strength: float = 0  # weight of the pattern that matched `definition`
    ontology_id: str = ""  # empty if the ontology lacks the concept
    ontology_definition: str = ""
    rank: float = 0  # orders the concepts of several courses; lower is better

    @property
    def spellings(self) -> list[str]:
        return [self.name, *self.aliases]

    def merge_concept(self, other: MinedConcept) -> None:
        """Add the spellings of `other` as aliases, and keep the stronger definition."""
        existing = {spelling.casefold() for spelling in self.spellings}
        self.aliases += [s for s in dict.fromkeys(other.spellings) if s.casefold() not in existing]
        self.rank = min(self.rank, other.rank)
        if not self.ontology_id:
            self.ontology_id, self.ontology_definition = (
                other.ontology_id,
                other.ontology_definition,
            )
        if other.definition_strength > self.definition_strength:
            self.definition, self.definition_strength = other.definition, other.definition_strength
