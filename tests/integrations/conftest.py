import pytest


@pytest.fixture(scope="module")
def _started_cluster():
    from tests.integrations.clusters import local_cluster

    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(_started_cluster):
    """Two worker processes, even if the last test killed one."""
    _started_cluster.wait_for_workers(2, timeout=120)
    return _started_cluster
