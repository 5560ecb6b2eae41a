"""Products with the stored values B. Those that several fits want at once become one matrix-matrix product."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..runtime.lockstep import group_size, submit
from . import kernels, planner
from .blocks import Array, Block
from .store import Partial, Pass, Recipe, Store, pick, stacked_tile


class Response(NamedTuple):
    """What `Matrix.sweep` takes from each block of rows, and gives back merged. Each block gives the same fields.

    | field | from a block | merged |
    | --- | --- | --- |
    | `back` | W, (rows,) or (rows, m) | AᵀW |
    | `totals` | numbers, or new arrays | their sums |
    | `stacks` | arrays with a row for each row | joined |
    | `curvature` | non-negative weights, (rows, m) | the matrices Aᵀ·diag(wⱼ)·A, (m, p, p) |
    | `squares` | weights, (rows, m) | (A∘A)ᵀw, (p, m) |
    """

    back: Any = None
    totals: tuple[Any, ...] = ()
    stacks: tuple[Array, ...] = ()
    curvature: Any = None
    squares: Any = None


class Product(NamedTuple):
    """``respond(B @ forward, *per_row)``, merged. B is these `rows` and `columns` of `root`, with rows on `axis`.

    Every operand has two dimensions. Without `respond`, tiles are cut across the rows: `per_row` is then a
    Response's `back` and `squares`, and ``B @ forward`` comes back as its one stack.
    """

    root: Store
    axis: int
    rows: Array | None
    columns: Array | None
    forward: Array | None
    respond: Callable[..., Response] | None
    per_row: Sequence[Any]

    @property
    def key(self) -> int:
        return self.root.key


def multiply(product: Product, store: Store, both_ways: bool) -> Response:
    """`store` is B. It takes one pass, or where bands run the wrong way, one each way."""
    axis, respond = product.axis, product.respond
    assert respond is not None
    if planner.fuses(store, axis) if both_ways else axis == store.natural_axis:
        return _submit(product)
    across = product._replace(respond=None, per_row=(None, None))
    response = respond(None if product.forward is None else _submit(across).stacks[0], *product.per_row)
    operands, curvature = (response.back, response.squares), response.curvature
    if curvature is not None and not planner.gram_slabs(store, axis):
        merged = _submit(product._replace(forward=None, respond=replay, per_row=(*operands, curvature)))
        return merged._replace(totals=response.totals, stacks=response.stacks)
    if curvature is not None:
        response = response._replace(curvature=_curvature_by_slabs(store, axis, curvature))
    if all(operand is None for operand in operands):
        return response
    merged = _submit(across._replace(forward=None, per_row=operands))
    return response._replace(back=merged.back, squares=merged.squares)


def replay(product: None, back: Any = None, squares: Any = None, curvature: Any = None) -> Response:
    return Response(back, squares=squares, curvature=curvature)


def _submit(product: Product) -> Response:
    root, columns = product.root, product.columns
    if columns is not None and product.respond is not None and group_size(root.key) > 1:
        width = _width(product.forward) + _width(_sample_response(product).back)
        if planner.gathers_alone(root, len(columns) / root.shape[1 - product.axis], width):
            return serve([product])[0]
    return submit([product], serve)[0]


def _curvature_by_slabs(store: Store, axis: int, weights: Array) -> Array:
    size = store.shape[1 - axis]
    grams = np.zeros((weights.shape[1], size, size))
    for slab in np.array_split(np.arange(size), planner.gram_slabs(store, axis)):
        values = store.apply(Recipe.selecting(1 - axis, slab)).sweep(1 - axis, stacked_tile).stacks[0]
        later = np.arange(slab[-1] + 1, size)
        rest = Product(store.apply(Recipe.selecting(1 - axis, later)), axis, None, None, None, None, ())
        for gram, own in zip(grams, weights.T, strict=True):
            weighted = values if np.all(own == 1) else values * own
            gram[np.ix_(slab, slab)] = weighted @ values.T
            if later.size:
                gram[np.ix_(later, slab)] = _submit(rest._replace(per_row=(weighted.T, None))).back
        del values, weighted
    return np.tril(grams) + np.tril(grams, -1).mT


def serve(requests: Sequence[Product | Pass]) -> list[Any]:
    """The outcome of each request. Products of the same rows are stacked, and passes share their reads."""
    groups: dict[Any, list[int]] = defaultdict(list)
    for number, request in enumerate(requests):
        if isinstance(request, Product):
            groups[id(request.root), request.axis, id(request.rows), request.respond is None].append(number)
        else:
            groups[number].append(number)
    reads: dict[Any, list[tuple[list[int], Pass, Callable[[Any], list[Any]]]]] = defaultdict(list)
    for numbers in groups.values():
        group: list[Any] = [requests[number] for number in numbers]
        sweep, split = _stack(group) if isinstance(group[0], Product) else (group[0], lambda whole: [whole])
        reads[sweep.key, sweep.axis].append((numbers, sweep, split))
    outcomes: dict[int, Any] = {}
    for read in reads.values():
        merged = read[0][1].store.sweep_together([sweep for _, sweep, _ in read])
        for (numbers, _, split), whole in zip(read, merged, strict=True):
            outcomes.update(zip(numbers, split(whole), strict=True))
    return [outcomes[number] for number in range(len(requests))]


def _spans(widths: Sequence[int]) -> list[slice]:
    edges = [0]
    for width in widths:
        edges.append(edges[-1] + width)
    return [slice(*pair) for pair in pairwise(edges)]


def _width(operand: Array | None) -> int:
    return 0 if operand is None else operand.shape[1]


def _own(operands: Sequence[Array | None]) -> list[slice | None]:
    """Where each operand lies among the others."""
    spans = _spans([_width(operand) for operand in operands])
    return [None if operand is None else span for operand, span in zip(operands, spans, strict=True)]


def _abreast(operands: Sequence[Array | None]) -> Any:
    given = [operand for operand in operands if operand is not None]
    return np.concatenate([operand.T for operand in given]).T if given[1:] else next(iter(given), None)


def _columns(whole: Array | None, span: slice | None) -> Any:
    return None if whole is None or span is None else whole[:, span]


def _union(products: Sequence[Product]) -> tuple[Array | None, list[Array | None]]:
    """The columns to pass over, and where each product's own lie among them. None stands for all."""
    root, size = products[0].root, products[0].root.shape[1 - products[0].axis]
    chosen: list[Any] = [product.columns for product in products]
    if any(columns is None for columns in chosen):
        return None, chosen
    union: Any = chosen[0]
    if len(chosen) > 1:
        wanted = np.zeros(size, bool)
        for columns in chosen:
            wanted[columns] = True
        union = np.flatnonzero(wanted)
    if planner.pads_operands(root, len(union) / size):
        return None, chosen
    return union, [None if columns is union else np.searchsorted(union, columns) for columns in chosen]


def _stack(products: Sequence[Product]) -> tuple[Pass, Callable[[Partial], list[Response]]]:
    """One pass for all these products, and how to give each its part of the outcome."""
    first, (union, places) = products[0], _union(products)
    axis, store = first.axis, first.root.apply(Recipe.selecting(first.axis, first.rows, union))
    spans, forward = _own([product.forward for product in products]), first.forward
    if len(products) > 1 or (forward is not None and places[0] is not None):
        width = sum(_width(product.forward) for product in products)
        forward = np.zeros((width, store.shape[1 - axis])).T if width else None
        for product, place, span in zip(products, places, spans, strict=True):
            if forward is not None and span is not None:
                forward[slice(None) if place is None else place, span] = product.forward
    stack = _stack_across if first.respond is None else _stack_along
    return stack(products, store, forward, spans, places)


def _stack_across(
    products: Sequence[Product], store: Store, forward: Any, spans: Sequence[Any], places: Sequence[Any]
) -> tuple[Pass, Callable[[Partial], list[Response]]]:
    backs, squares = zip(*(product.per_row for product in products), strict=True)
    shared = _abreast(backs), _abreast(squares)

    def split(merged: Partial) -> list[Response]:
        return [
            Response(
                pick(_columns(merged.stacks[0], back), place),
                stacks=(_columns(merged.totals[0], span),),
                squares=pick(_columns(merged.stacks[1], own), place),
            )
            for span, place, back, own in zip(spans, places, _own(backs), _own(squares), strict=True)
        ]

    width = max(map(_width, (forward, *shared)))
    return Pass(store, 1 - products[0].axis, _step_across, (forward,), shared, width), split


def _step_across(tile: Block, forward: Array | None, back: Array | None, squares: Array | None) -> Partial:
    nothing = np.empty((tile.shape[0], 0))
    return Partial(
        (None if forward is None else kernels.times(tile.T, forward),),
        (
            nothing if back is None else kernels.times(tile, back),
            nothing if squares is None else kernels.squares_times(tile, squares),
        ),
    )


def _stack_along(
    products: Sequence[Product], store: Store, forward: Any, spans: Sequence[Any], places: Sequence[Any]
) -> tuple[Pass, Callable[[Partial], list[Response]]]:
    axis = products[0].axis
    width, stacks = _width(forward), [slice(None)]
    if len(products) > 1 or not planner.is_small(store):
        # The response to one row tells what the pass must hold.
        samples = [_sample_response(product) for product in products]
        stacks = _spans([len(sample.stacks) for sample in samples])
        width = max(width, sum(_width(sample.back) + _width(sample.squares) for sample in samples), 1)
        for sample, place in zip(samples, places, strict=True):
            size = store.shape[1 - axis] if place is None else len(place)
            width += _width(sample.curvature) * size**2 // store.shape[1 - axis]
    used = None
    if forward is not None and forward.size >= 4096:
        used = np.flatnonzero(forward.any(axis=1))
        share = forward.shape[1] / (forward.shape[1] + planner.GATHER_VECTORS / 4) / 2
        is_cheaper = len(used) < share * len(forward) and not (store.is_sparse and forward.shape[1] < 4)
        used, forward = (used, forward[used]) if is_cheaper else (None, forward)
    operands = _spans([len(product.per_row) for product in products])
    fits = list(zip([product.respond for product in products], spans, operands, places, strict=True))

    def split(merged: Partial) -> list[Response]:
        return [
            Response(pick(back, place), totals, merged.stacks[own], curvature, pick(squares, place))
            for (back, totals, curvature, squares), own, place in zip(
                merged.totals, stacks, places, strict=True
            )
        ]

    along = [operand for product in products for operand in product.per_row]
    return Pass(store, axis, _step_along, along, (forward, used, fits), width), split


def _sample_response(product: Product) -> Response:
    assert product.respond is not None
    zeros = None if product.forward is None else np.zeros((1, product.forward.shape[1]))
    with np.errstate(all="ignore"):
        return product.respond(zeros, *(pick(operand, slice(1)) for operand in product.per_row))


def _step_along(tile: Block, *operands: Any) -> Partial:
    *per_row, forward, used, fits = operands
    product = None if forward is None else kernels.columns_times(tile, used, forward)
    responses = [respond(_columns(product, span), *per_row[own]) for respond, span, own, _ in fits]
    backs, squares = [response.back for response in responses], [response.squares for response in responses]
    back = None if (back := _abreast(backs)) is None else kernels.times(tile.T, back)
    square = None if (square := _abreast(squares)) is None else kernels.squares_times(tile.T, square)
    totals = []
    for response, fit, own_back, own_square in zip(responses, fits, _own(backs), _own(squares), strict=True):
        curvature = response.curvature
        if curvature is not None:
            grams = [kernels.gram(tile, weights, fit[3]) for weights in curvature.T]
            curvature = np.stack(grams) if grams[1:] else grams[0][None]
        totals.append((_columns(back, own_back), response.totals, curvature, _columns(square, own_square)))
    return Partial(tuple(totals), tuple(stack for response in responses for stack in response.stacks))
