"""The mean probability over a normal effect, E expit(score + deviation u), by the trapezoid rule.

A model has one set of nodes, so that Python, SQL and ONNX agree.
"""

import numpy as np

from oddsmith.runtime.arrays import FloatArray, blocks
from oddsmith.terms import graph
from oddsmith.terms.graph import Node

REACH = 7.5  # standard deviations
LARGEST_SCORE, LARGEST_DEVIATION = 300.0, 40.0  # so that no product of odds overflows
BLOCK_CELLS = 30_000


def nodes_for(widest: float) -> tuple[FloatArray, FloatArray]:
    """With their weights. The error is about 1e-11 for deviations up to `widest`."""
    spacing = (0.85**-2 + (widest / 0.7) ** 2) ** -0.5
    nodes = np.arange(-(count := int(REACH / spacing)), count + 1) * spacing
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def means(scores: FloatArray, variances: FloatArray, widest: float, order: int = 0) -> FloatArray:
    """(2 + order, n): of 1 - p, of p, and of p's first `order` derivatives in the score, up to 3."""
    result = np.empty((2 + order, len(scores)))
    for rows, (nodes, weights) in (
        (np.flatnonzero(variances == 0), (np.zeros(1), np.ones(1))),
        (np.flatnonzero(variances != 0), nodes_for(widest)),
    ):
        for span in blocks(len(rows), BLOCK_CELLS // len(nodes)):
            own = rows[span]
            deviations = np.sqrt(variances[own]).clip(None, LARGEST_DEVIATION)
            if (deviations == deviations[0]).all():
                deviations = deviations[:1]
            odds = np.exp(scores[own].clip(-LARGEST_SCORE, LARGEST_SCORE))
            odds = odds * np.exp(np.outer(nodes, deviations))
            no = 1 / (1 + odds)
            parts = [no, yes := odds * no]
            if order:
                parts.append(slope := yes * no)
            if order > 1:
                parts += [slope * (no - yes), slope * (1 - 6 * slope)][: order - 1]
            result[:, own] = [weights @ part for part in parts]
    return result


def mean_graph(score: Node, variance: Node, widest: float) -> Node:
    """The mean of p."""
    score = graph.minimum(
        graph.maximum(score, graph.node(-LARGEST_SCORE)), graph.node(LARGEST_SCORE)
    )
    deviation = graph.minimum(graph.apply("sqrt", variance), graph.node(LARGEST_DEVIATION))
    against = score * -1
    return graph.total(
        [
            graph.node(weight) / (graph.apply("exp", against + deviation * node) + 1)
            for node, weight in zip(*nodes_for(widest), strict=True)
        ]
    )
