"""The relation operators and the N3 penalty, with their gradients, compiled."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_attribute

from encoders.engine.config import Operator
from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.row_ops import EPSILON, ONE, add, assign, f32
from kg.utils.arrays import Floats


def _register_trait(name: str, getter: Any) -> None:
    """Make the `Operator` property `name` readable in compiled code, where it is inlined."""
    overload_attribute(types.IntEnumMember, name, strict=False, inline="always")(
        lambda self: getter if self.instance_class is Operator else None
    )


for _name, _attribute in vars(Operator).items():
    if isinstance(_attribute, property):
        _register_trait(_name, _attribute.fget)


@jit_helper
def apply_operator(
    operator: Operator, query: Floats, anchor: Floats, relation: Floats, dim: int
) -> None:
    """Write `operator` applied to `anchor` and `relation` into `query`."""
    if operator == Operator.IDENTITY:
        assign(query, anchor, ONE, dim)
    elif operator == Operator.TRANSLATE:
        for k in range(dim):
            query[k] = anchor[k] + relation[k]
    elif operator == Operator.SCALE:
        for k in range(dim):
            query[k] = anchor[k] * relation[k]
    else:
        half = dim // 2
        query_im, anchor_im, relation_im = query[half:], anchor[half:], relation[half:]
        for k in range(half):
            re, im = relation[k], relation_im[k]
            scale = _compute_inverse_modulus(re, im) if operator.is_rotation else ONE
            query[k] = scale * (anchor[k] * re - anchor_im[k] * im)
            query_im[k] = scale * (anchor[k] * im + anchor_im[k] * re)
        if operator.has_translation:
            add(query, relation[dim:], ONE, dim)


@jit_helper
def backpropagate_operator(
    operator: Operator,
    d_query: Floats,
    anchor: Floats,
    relation: Floats,
    d_anchor: Floats,
    d_relation: Floats,
    dim: int,
) -> None:
    """Backpropagate `d_query`, and add the results to `d_anchor` and `d_relation`."""
    if operator == Operator.IDENTITY:
        add(d_anchor, d_query, ONE, dim)
    elif operator == Operator.TRANSLATE:
        add(d_anchor, d_query, ONE, dim)
        add(d_relation, d_query, ONE, dim)
    elif operator == Operator.SCALE:
        for k in range(dim):
            d_anchor[k] += d_query[k] * relation[k]
        for k in range(dim):
            d_relation[k] += d_query[k] * anchor[k]
    else:
        half = dim // 2
        d_query_im, anchor_im, relation_im = d_query[half:], anchor[half:], relation[half:]
        d_anchor_im, d_relation_im = d_anchor[half:], d_relation[half:]
        for k in range(half):
            re, im = relation[k], relation_im[k]
            scale = _compute_inverse_modulus(re, im) if operator.is_rotation else ONE
            d_anchor[k] += scale * (d_query[k] * re + d_query_im[k] * im)
            d_anchor_im[k] += scale * (d_query_im[k] * re - d_query[k] * im)
        for k in range(half):
            d_re = d_query[k] * anchor[k] + d_query_im[k] * anchor_im[k]
            d_im = d_query_im[k] * anchor[k] - d_query[k] * anchor_im[k]
            if operator.is_rotation:  # keep the tangential component only
                re, im = relation[k], relation_im[k]
                scale = _compute_inverse_modulus(re, im)
                d_angle = (d_im * re - d_re * im) * scale * scale * scale
                d_re, d_im = -d_angle * im, d_angle * re
            d_relation[k] += d_re
            d_relation_im[k] += d_im
        if operator.has_translation:
            add(d_relation[dim:], d_query, ONE, dim)


@jit_helper
def add_n3_gradient(
    operator: Operator, gradient: Floats, vector: Floats, weight: float, dim: int
) -> None:
    """Add the gradient of ``weight * sum(|x| ** 3)``, over moduli if the entries are complex."""
    coefficient = f32(3 * weight)
    if not operator.is_complex:
        for k in range(dim):
            gradient[k] += coefficient * abs(vector[k]) * vector[k]
        return
    half = dim // 2
    gradient_im, vector_im = gradient[half:], vector[half:]
    for k in range(half):
        re, im = vector[k], vector_im[k]
        factor = coefficient * np.sqrt(re * re + im * im)
        gradient[k] += factor * re
        gradient_im[k] += factor * im


@jit_helper
def _compute_inverse_modulus(re: Any, im: Any) -> Any:
    return ONE / np.sqrt(re * re + im * im + EPSILON)
