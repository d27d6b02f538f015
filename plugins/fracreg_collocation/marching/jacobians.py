"""The Jacobian of equations in whole vectors, by their terms.

Method: the trees are cut at every coupling. What is left acts on each component alone, so its slopes are diagonal
matrices, and the chain rule joins them through the couplings' own. The result is as sparse as those are.
Cost: one product of matrices for each coupling and term.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fracreg.api import Array, Expr, Term
from fracreg.language.operators import IDENTITY
from fracreg.language.tree import substitute, walk
from fracreg.model.residuals import Residuals
from fracreg.numerics.factors import Matrix
from fracreg.numerics.newton import finite

_MOST_SPREAD = 20_000_000
"""Entries. A number such as sum(y) that enters every equation would fill the matrix, and beyond this it is left out."""
Row = dict[int, Matrix]
"""An expression's Jacobian by each term that it depends on, under that term's number."""


def stand_ins(nodes: Sequence[Expr]) -> dict[Expr, Expr]:
    """A term for each of some nodes, so that a tree can be cut there."""
    return {node: Term(f"part {index}", (IDENTITY,), node.size).expr for index, node in enumerate(nodes)}


class Jacobians:
    """For some residuals. `couplings` are those in them, the inner ones first."""

    def __init__(self, residuals: Sequence[Expr], terms: Sequence[Term]) -> None:
        self.terms, self.count = terms, len(residuals)
        self.couplings = [node for node in walk(*residuals) if node.kind == "coupling"]
        self.pieces = [*residuals, *(argument for node in self.couplings for argument in node.args)]
        """The residuals, and then the arguments of the couplings."""
        cuts = stand_ins(self.couplings)
        cut = [substitute(piece, cuts) for piece in self.pieces]
        self.program = Residuals(cut, [*terms, *(each.content for each in cuts.values())])
        self._entries: list[list[tuple[int, int]]] = [[] for _ in cut]
        for index, (piece, leaf) in enumerate(self.program.entries):
            self._entries[piece].append((index, leaf))

    def rows(
        self, bound: list[Any], leaves: Sequence[Array], node: int | None, uncoupled: Collection[int] = ()
    ) -> list[Row]:
        """Each residual's, from the values of the terms and then of the couplings.

        At one `node` the matrices may be sparse. With None they are dense, with a first axis for all the nodes. The
        terms in `uncoupled` count only outside the couplings.
        """
        values, slopes, _ = self.program.split(self.program(bound, leaves))
        at = slice(None) if node is None else slice(node, node + 1 or None)
        shape = np.shape(leaves[0])[-1:]

        def taken(output: Any, size: int) -> Array:
            return np.broadcast_to(output, (size, *shape) if size else shape)[..., at]

        def of_piece(piece: int) -> Row:
            row: Row = {}
            for index, leaf in self._entries[piece]:
                factors = finite(taken(slopes[index], self.pieces[piece].size or 1))
                for term, matrix in known[leaf].items():
                    _add(row, term, _scaled(factors, matrix, node))
            return row

        identity = np.eye if node is None else sparse.eye_array
        known: list[Row] = [{index: identity(term.size or 1)} for index, term in enumerate(self.terms)]
        piece = self.count
        for coupling in self.couplings:
            own = range(piece, piece := piece + len(coupling.args))
            arguments = [taken(values[each], self.pieces[each].size) for each in own]
            known.append({})
            for position, inner in enumerate(map(of_piece, own)):
                inner = {term: each for term, each in inner.items() if term not in uncoupled}
                if inner:
                    outer = coupling.content.jacobian(position, arguments, dense=node is None)
                    for term, matrix in inner.items():
                        _add(known[-1], term, outer @ matrix)
        return [of_piece(piece) for piece in range(self.count)]


def _add(row: Row, term: int, matrix: Matrix | None) -> None:
    if matrix is not None:
        row[term] = row[term] + matrix if term in row else matrix


def _scaled(factors: Array, matrix: Matrix, node: int | None) -> Matrix | None:
    """A matrix with its rows times some factors, by component and node. A single row stands for them all."""
    if node is None:
        return factors.T[:, :, None] * matrix
    if matrix.shape[0] == len(factors):
        return sparse.diags_array(factors[:, 0]) @ matrix
    row = sparse.csr_array(matrix)
    return sparse.csr_array(factors) @ row if row.nnz * np.count_nonzero(factors) <= _MOST_SPREAD else None


def assembled(rows: Sequence[Row], heights: Sequence[int], columns: Mapping[int, Array], width: int) -> Matrix:
    """One square matrix from the Jacobians by some terms, each with the `columns` that its components have."""
    tops = np.cumsum([0, *heights]).tolist()
    blocks = [
        (top, columns[term], row[term]) for top, row in zip(tops, rows, strict=False) for term in row.keys() & columns
    ]
    if any(not sparse.issparse(block) and block.size > width**2 / 4 for *_, block in blocks):
        matrix = np.zeros((width, width))
        for top, own, block in blocks:
            matrix[top : top + block.shape[0], own] += block
        return matrix
    entries = [(top, own, sparse.coo_array(block)) for top, own, block in blocks]
    places = [[top + block.row, own[block.col]] for top, own, block in entries]
    values = np.concatenate([[], *(block.data for *_, block in entries)])
    return sparse.csr_array((values, np.concatenate([np.empty((2, 0), int), *places], axis=1)), (width, width))
