import matplotlib
import pytest
from hypothesis import settings

from oddsmith.engine.design import split
from oddsmith.engine.fitting import smooth, storage

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
matplotlib.use("agg")


@pytest.fixture(params=["by size", "as if large"])
def route(request, monkeypatch):
    """The second route sends small data through the kernels, sparse storage and L-BFGS."""
    if request.param == "as if large":
        monkeypatch.setattr(storage, "FUSED_CELLS", 0)
        monkeypatch.setattr(storage, "SMALL_CELLS", 0)
        monkeypatch.setattr(split, "KERNEL_CELLS", 0)
        monkeypatch.setattr(smooth, "NEWTON_COST", 0)
