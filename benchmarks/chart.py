"""python -m benchmarks.chart: draw the first table of docs/speed.md as docs/img/speed.png."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
table = (DOCS / "speed.md").read_text(encoding="utf-8").split("\n## ")[1]
rows = re.findall(r"^\| `(\w+)`[^|]*\| ([\d.]+) s \| ([\d.]+) s, ([\w-]+)", table, re.M)

figure = Figure(figsize=(7.5, 3), layout="constrained")
ax = figure.add_subplot()
ratios = [float(peer) / float(own) for _, own, peer, _ in rows]
bars = ax.barh([f"{name} vs {peer}" for name, _, _, peer in rows], ratios, color="#0072B2")
ax.bar_label(
    bars,
    [f"{r:.1f}×  ({row[1]} s vs {row[2]} s)" for r, row in zip(ratios, rows, strict=True)],
    padding=4,
)
ax.axvline(1, color="#666666", linewidth=0.8)
ax.set(xlim=(0, 1.5 * max(ratios)), xlabel="Times faster than the best peer, to the same optimum")
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "img/speed.png", dpi=100)
