"""What the API server makes of new pods."""

import pytest
from cluster import LEVEL, OPTED_IN, container, injected, pod, variables_of
from harness import wait_until


def admitted(cluster, declared, namespace="open"):
    answer = cluster.admit(namespace, declared)
    assert (answer.status, answer.warnings) == (201, []), answer.body
    return answer.body


def options_of(admitted_pod):
    variables = variables_of(admitted_pod["spec"]["containers"][0])
    return {name: value for name, value in variables.items() if name.startswith("DEFT_")}


def test_only_containers_with_a_gpu_get_deft(cluster):
    containers = [
        container("proxy", gpu=None),
        container("whole"),
        container("renamed", gpu="nvidia.com/gpu.shared"),
        container("mig", gpu="nvidia.com/mig-1g.5gb"),
        container("network", gpu="nvidia.com/hostdev"),
        container("zero", resources={"limits": {"nvidia.com/gpu": 0}}),
        {"name": "bare", "image": "app"},
    ]
    first = [container("download", gpu=None), container("compile")]
    result = admitted(cluster, pod(containers=containers, initContainers=first))
    assert injected(result) == ["compile", "whole", "renamed", "mig"]
    assert "env" not in result["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("namespace", "declared"),
    [
        ("unlabelled", pod()),
        ("open", pod(containers=[container(gpu=None)])),
        ("open", pod(labels={"deft/inject": "false"})),
        ("open", pod(annotations={"deft/inject": "false"})),
        ("open", pod(annotations={"deft/inject": " Off"})),
    ],
)
def test_other_pods_are_left_as_they_are(cluster, namespace, declared):
    result = admitted(cluster, declared, namespace)
    assert result["metadata"].get("annotations") == declared["metadata"]["annotations"]
    assert [volume["name"][:15] for volume in result["spec"]["volumes"]] == ["kube-api-access"]
    assert "env" not in result["spec"]["containers"][0]


def test_an_annotation_names_the_containers(cluster):
    containers = [container("a", gpu=None), container("b"), container("c", gpu=None)]
    assert injected(
        admitted(cluster, pod(containers=containers, annotations={"deft/containers": "a, c"}))
    ) == ["a", "c"]
    (warning,) = cluster.admit("open", pod(annotations={"deft/containers": "mian"})).warnings
    assert "names a container that this pod does not have" in warning


@pytest.mark.parametrize(
    ("declared", "priority"),
    [
        (pod(), None),
        (pod(priorityClassName="unmapped"), None),
        (pod(priorityClassName="urgent"), "high"),
        (pod(priorityClassName="scavenger"), "25"),
        (pod(priorityClassName="urgent", annotations={"deft/priority": "60"}), "60"),
        (
            pod(
                annotations={"deft/priority": "60"},
                containers=[container(env=[{"name": "DEFT_PRIORITY", "value": "7"}])],
            ),
            "7",
        ),
    ],
)
def test_where_the_priority_comes_from(cluster, declared, priority):
    assert options_of(admitted(cluster, declared)).get("DEFT_PRIORITY") == priority


def test_annotations_become_options(cluster):
    given = {"slo": "20ms", "weight": "2", "compute-limit": "30%", "memory-limit": "8Gi", "swap": "true"}
    annotations = {f"deft/{name}": value for name, value in given.items()} | {
        "deft/inject": "true",
        "a/b": "c",
    }
    result = admitted(cluster, pod(annotations=annotations))
    assert options_of(result) == {
        "DEFT_SLO": "20ms",
        "DEFT_WEIGHT": "2",
        "DEFT_COMPUTE_LIMIT": "30%",
        "DEFT_MEMORY_LIMIT": "8Gi",
        "DEFT_SWAP": "true",
    }
    assert annotations.items() <= result["metadata"]["annotations"].items()


@pytest.mark.parametrize("namespace", ["baseline", "restricted"])
def test_a_pod_is_admitted_under_pod_security(cluster, namespace):
    assert injected(admitted(cluster, pod(), namespace)) == ["main"]
    refused = cluster.admit(namespace, pod(volumes=[{"name": "own", "hostPath": {"path": "/run/deft"}}]))
    assert "violates PodSecurity" in refused.body["message"]


def test_a_pod_that_just_fits_a_quota_is_admitted(cluster):
    path = "/api/v1/namespaces/restricted/resourcequotas"
    hard = {
        "limits.cpu": "100m",
        "limits.memory": "64Mi",
        "requests.nvidia.com/gpu": "1",
        "requests.storage": "3",
    }
    cluster.must("POST", path, {"metadata": {"name": "tight"}, "spec": {"hard": hard}})
    try:
        assert (
            wait_until(lambda: cluster.get(f"{path}/tight")["status"].get("used"))["requests.storage"] == "3"
        )
        two = pod(containers=[container(), container("second")])
        wait_until(lambda: "exceeded quota" in cluster.admit("restricted", two).body.get("message", ""))
        assert injected(admitted(cluster, pod(), "restricted")) == ["main"]
    finally:
        cluster.must("DELETE", f"{path}/tight")


def test_a_namespace_that_is_labelled_later_needs_helm_only_if_it_forbids_host_paths(cluster):
    cluster.add_namespace("later", OPTED_IN)
    result = admitted(cluster, pod(), "later")
    assert injected(result) == ["main"]
    evictable = result["metadata"]["annotations"][
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
    ]
    assert evictable.split(",") == [v["name"] for v in result["spec"]["volumes"] if "hostPath" in v]

    cluster.add_namespace("later-baseline", OPTED_IN | {LEVEL: "baseline"})
    answer = cluster.admit("later-baseline", pod())
    assert injected(answer.body) == []
    (warning,) = answer.warnings
    assert "the container main runs without Deft" in warning and "helm upgrade" in warning


def test_the_librarys_claim_cannot_be_mounted_for_writing(cluster):
    volume = {"name": "own", "persistentVolumeClaim": {"claimName": "deft-library"}}
    answer = cluster.admit("baseline", pod(labels={"deft/inject": "false"}, volumes=[volume]))
    assert "give its volume readOnly: true" in answer.body["message"]


@pytest.mark.parametrize(
    ("path", "read_only", "gets_deft"),
    [
        ("/opt", True, False),
        ("/var/lib/", True, False),
        ("/opt/deft", False, False),
        ("/opt/d", True, True),
        ("/opt/deft-models", True, True),
        ("/run", False, True),
        ("/run/deft", False, True),
        ("/etc/deft.conf", True, True),
    ],
)
def test_a_containers_own_mount_stays_and_can_be_made(cluster, path, read_only, gets_deft):
    own = container(volumeMounts=[{"name": "own", "mountPath": path, "readOnly": read_only}])
    answer = cluster.admit("open", pod(containers=[own], volumes=[{"name": "own", "emptyDir": {}}]))
    assert answer.body["spec"]["containers"][0]["volumeMounts"][0]["mountPath"] == path
    assert bool(injected(answer.body)) == gets_deft
    assert bool(answer.warnings) == (not gets_deft and path != "/opt/deft")


def test_a_copy_of_a_pod_gets_deft_once_and_the_settings_of_its_namespace(cluster):
    first = admitted(cluster, pod(priorityClassName="urgent"), "baseline")
    assert (
        "DEFT_MEMORY_QUOTA.namespace.baseline=4GiB" in first["metadata"]["annotations"]["etc.deft/deft.conf"]
    )
    second = admitted(
        cluster, pod(annotations=first["metadata"]["annotations"], **first["spec"]), "restricted"
    )
    assert second["spec"] == first["spec"]
    assert second["metadata"]["annotations"]["etc.deft/deft.conf"] == "DEFT_SHARE_BY=namespace\n"


def test_a_large_and_untidy_pod_stays_within_the_policys_budget(cluster):
    env = [{"name": f"V{number % 299}", "value": "$(V0)"} for number in range(300)]
    mounts = [{"name": "own", "mountPath": f"/data/{number}"} for number in range(50)]
    containers = [container(f"c{number}", env=env, volumeMounts=mounts) for number in range(8)]
    annotations = {f"note{number}": "text" for number in range(100)} | {"deft/slo": "1s"}
    declared = pod(containers=containers, annotations=annotations, volumes=[{"name": "own", "emptyDir": {}}])
    result = cluster.admit("open", declared).body
    assert len(injected(result)) == 8
    assert result["spec"]["containers"][7]["env"][:300] == env
    assert variables_of(result["spec"]["containers"][7])["DEFT_SLO"] == "1s"
    assert "etc.deft/ld.so.preload" in result["metadata"]["annotations"]
