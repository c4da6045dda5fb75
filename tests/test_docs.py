import re
from pathlib import Path

import pytest

import oddsmith

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_the_tutorial_runs(tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r"\(img/(.*?)\)", text))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", ["ordinal-and-matched", "surveys", "missing-data", "mixed"])
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), names := {"oddsmith": oddsmith})
    assert names["model"].converged
