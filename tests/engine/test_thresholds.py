"""A threshold that a test sets reaches every user of it."""

import ast
from pathlib import Path

import oddsmith
from oddsmith.engine import fitting
from oddsmith.engine.fitting import smooth
from oddsmith.engine.likelihood import RowLikelihood


def test_none_is_read_on_import():
    early, n_reads = [], 0
    for path in Path(oddsmith.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        bodies = [s for f in ast.walk(tree) if isinstance(f, ast.FunctionDef) for s in f.body]
        late = {node for statement in bodies for node in ast.walk(statement)}
        for node in ast.walk(tree):
            imported = (
                isinstance(node, ast.ImportFrom) and node.module == "oddsmith.engine.thresholds"
            )
            read = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "thresholds"
            n_reads += read
            if imported or (read and node not in late and node.attr.isupper()):
                early.append((path.name, node.lineno))
    assert n_reads and not early


def test_as_if_large_takes_the_kernels_and_quasi_newton(
    as_if_large, some_rows, family, monkeypatch
):
    used = []

    def spy(objective, *arguments, solve=smooth.quasi_newton, **options):
        used.append(type(objective.likelihood))
        return solve(objective, *arguments, **options)

    monkeypatch.setattr(smooth, "quasi_newton", spy)
    assert fitting.run(fitting.FitSpec(some_rows("C", family)[0], family, alpha=0.1)).converged
    assert used and RowLikelihood not in used
