import matplotlib
import pytest
from hypothesis import settings

from oddsmith.engine import thresholds

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
matplotlib.use("agg")


@pytest.fixture
def as_if_large(monkeypatch):
    """Send small data through the kernels, sparse storage and L-BFGS."""
    for name in ("SMALL_CELLS", "KERNEL_CELLS", "FUSED_CELLS", "NEWTON_COST"):
        monkeypatch.setattr(thresholds, name, 0)


@pytest.fixture(params=["by size", "as if large"])
def route(request):
    if request.param == "as if large":
        request.getfixturevalue("as_if_large")
