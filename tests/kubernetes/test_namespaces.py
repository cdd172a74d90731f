"""Shares, quotas and usage go by namespace, although all of these pods have one user."""

import json

import pytest
from cluster import container, pod

GIB = 1 << 30
OUT_OF_MEMORY = 2


@pytest.fixture(autouse=True)
def installed(cluster, kubelet):
    kubelet.install()


def test_each_namespace_is_an_account_with_its_weight(cluster, kubelet, rig):
    asking = {"deft/weight": "2", "deft/compute-limit": "30%"}
    hiding = container(env=[{"name": "DEFT_MODE", "value": "off"}])
    kubelet.start(cluster.schedule("baseline", pod("a", asking)))
    kubelet.start(cluster.schedule("baseline", pod("b", containers=[hiding])))
    kubelet.start(cluster.schedule("open", pod("c", automountServiceAccountToken=False)))
    (gpu,) = rig.status()["gpus"]
    accounts = {each["name"]: (each["kind"], each["weight"], each["processes"]) for each in gpu["accounts"]}
    assert accounts == {"baseline": ("namespace", 3, 2), "open": ("namespace", 1, 1)}
    own = [(row["weight"], row["compute_limit"]) for row in gpu["processes"]]
    assert own == [(2, pytest.approx(0.3)), (1, None), (1, None)]


def test_a_quota_binds_the_pods_of_its_namespace_together(cluster, kubelet):
    places = [("baseline", "a"), ("baseline", "b"), ("restricted", "c")]
    clients = [kubelet.start(cluster.schedule(namespace, pod(name))) for namespace, name in places]
    assert [client.result_of("take", bytes=5 * GIB // 2) for client in clients] == [0, OUT_OF_MEMORY, 0]


def test_usage_is_kept_by_namespace_across_a_reboot(cluster, kubelet):
    for namespace, launches in (("open", 1), ("baseline", 4)):
        client = kubelet.start(cluster.schedule(namespace, pod()))
        client.do("launch", us=50_000, count=launches, sync_every=1)
        assert client.exit() == 0
    kubelet.reboot()
    kubelet.install()
    rows = json.loads(kubelet.exec("deft", "usage", "--by", "namespace", "--json"))["rows"]
    assert sorted(row["namespace"] for row in rows) == ["baseline", "open"]
    assert all(row["gpu_seconds"] > 0.04 for row in rows)
