"""Hyperparameter declarations.

An option is a config dataclass field whose type is annotated with `Hyperparameter`. The command
line, TOML files, the Python API and a table's recorded settings all derive from that field.
Options that several methods share are declared here as type aliases.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from kg.errors import InputError


class OptionError(InputError):
    """An invalid option value. The arguments are the option's name and the rest of the message."""

    def __str__(self) -> str:
        return " ".join(self.args)


@dataclass(frozen=True)
class Hyperparameter:
    """The help text and the valid range of an option."""

    help: str
    bounds: tuple[float, float] | None = None  # inclusive
    negative_name: str | None = None  # of a boolean's false value, if not "no-" and its name
    metavar: str | None = None
    may_be_path: bool = False  # a string that can name an input file or directory
    value_type: Any = None  # set by `collect_options`

    @property
    def is_input(self) -> bool:
        """Whether the value can be a path that the output must not overwrite."""
        return self.may_be_path or self.value_type is Path

    def validate_value(self, name: str, value: object) -> None:
        """Raise `OptionError` if `value` is outside the bounds, or is none of the choices."""
        if self.bounds:
            low, high = self.bounds
            if not (isinstance(value, int | float) and low <= value <= high):
                raise OptionError(name, f"is {value}, expected a number from {low:,} to {high:,}.")
        choices = get_args(self.value_type) if get_origin(self.value_type) is Literal else ()
        if choices and value not in (None, *choices):
            raise OptionError(name, f"is {value!r}, expected one of {', '.join(choices)}.")


def collect_options(config_classes: Iterable[type]) -> dict[str, Hyperparameter]:
    """Return the options of config dataclasses by name, in declaration order.

    Raises TypeError if two fields of one name have different declarations.
    """
    options: dict[str, Hyperparameter] = {}
    for config_class in config_classes:
        for name, hint in get_type_hints(config_class, include_extras=True).items():
            match get_args(get_args(hint)[0] if get_origin(hint) is Union else hint):
                case value_type, Hyperparameter() as declaration:
                    option = replace(declaration, value_type=value_type)
                    if options.setdefault(name, option) != option:
                        raise TypeError(
                            f"{config_class.__name__}.{name} conflicts with another option of that "
                            "name. Share one type alias, or rename the field."
                        )
    return options


Dim = Annotated[int, Hyperparameter("Embedding dimension.", (2, 4096))]
Epochs = Annotated[
    int, Hyperparameter("Training epochs; 0 writes the initial vectors.", (0, 10**6))
]
Negatives = Annotated[int, Hyperparameter("Negative samples for each side of an edge.", (1, 2**14))]
LearningRate = Annotated[float, Hyperparameter("Learning rate.", (0, inf))]
Margin = Annotated[float, Hyperparameter("Margin of the ranking loss.", (0, inf))]
UseText = Annotated[bool, Hyperparameter("Initialize from text embeddings, or randomly.")]
EncoderName = Annotated[
    str,
    Hyperparameter(
        "A BERT-family text model. Default: selected by language.",
        metavar="NAME_OR_DIR",
        may_be_path=True,
    ),
]
MaxTokens = Annotated[int, Hyperparameter("Maximum tokens encoded per lecture.", (16, 2**16))]
Quantise = Annotated[bool, Hyperparameter("On a CPU, run the text model in int8, or in float32.")]
Preset = Annotated[
    Literal["paper", "pbg"],
    Hyperparameter("The hyperparameters of the MOOCRep paper, or of PyTorch-BigGraph."),
]


@dataclass(frozen=True)
class InitializationConfig:
    """The preset and the initial vectors of a method. The method resolves each None."""

    preset: Preset | None = None
    encoder: EncoderName | None = None
    text: UseText | None = None
    tokens: MaxTokens | None = None
    quantise: Quantise = True
    dim: Dim | None = None
