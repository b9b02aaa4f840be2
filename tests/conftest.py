import pytest

import phisim as ps

CPU_BACKENDS = ["stepwise", "cpu"]
TARGETS = [(place, backend) for place in ("cpu", "sim") for backend in CPU_BACKENDS]


@pytest.fixture(params=TARGETS, ids="-".join)
def target(request):
    """A fresh device, with one back end running everything. One test body serves every target."""
    place, backend = request.param
    with ps.use_backend(backend):
        yield ps.device(place)


@pytest.fixture(params=CPU_BACKENDS)
def cpu_target(request):
    """For tests on other libraries' host arrays."""
    with ps.use_backend(request.param):
        yield


@pytest.fixture
def scratch_kernels(monkeypatch):
    """Kernels that the test registers are gone afterwards."""
    registry = ps.dispatch.phisim_registry()
    monkeypatch.setattr(registry, "kernels", dict(registry.kernels))


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is an optional peer, and is not installed")


@pytest.fixture
def paddle():
    return pytest.importorskip("paddle", reason="Paddle is an optional peer, and is not installed")
