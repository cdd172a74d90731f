import pytest
from cluster import Cluster
from control_plane import leave_the_network
from harness import Rig
from kubelet import Kubelet


@pytest.fixture(scope="session")
def bare_cluster(tmp_path_factory):
    """With whatever release the last test has left."""
    leave_the_network()
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        made.start()
        yield made
    finally:
        made.close()


@pytest.fixture
def cluster(bare_cluster):
    """With the chart installed, with cluster.VALUES."""
    bare_cluster.install()
    return bare_cluster


@pytest.fixture
def rig():
    with Rig(gpu=False) as made:
        yield made


@pytest.fixture
def kubelet(bare_cluster, rig, tmp_path):
    """Of a node on which nothing is installed yet."""
    yield Kubelet(bare_cluster, rig, tmp_path)
    bare_cluster.delete_pods()
