"""The commands of docs/kubernetes.md, as they are written there."""

import re
import shlex
import shutil

import pytest
import yaml
from cluster import IMAGE, VERSION, container, injected, pod
from deployed import EXAMPLES, assert_holds, priorities
from harness import wait_until
from observing import ROOT
from sandbox import OWN_PRELOAD, has_loaded

PAGE = (ROOT / "docs" / "kubernetes.md").read_text()
CLUSTER_POLICY = "/apis/nvidia.com/v1/clusterpolicies"


def blocks(heading, language="sh"):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def test_the_page_names_this_release():
    assert set(re.findall(r"deft[-:](\d+\.\d+\.\d+)", PAGE)) == {VERSION}


@pytest.fixture
def cluster(bare_cluster):
    bare_cluster.forget_release()
    return bare_cluster


def install_as_written(cluster):
    # Without its controller, a namespace ends only when it is told to.
    cluster.run("helm uninstall deft -n deft --ignore-not-found")
    wait_until(lambda: not injected(cluster.admit("open", pod()).body))
    if cluster.request("DELETE", "/api/v1/namespaces/deft").status == 200:
        cluster.must("PUT", "/api/v1/namespaces/deft/finalize", {"metadata": {"name": "deft"}})
    policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}}
    cluster.must("POST", CLUSTER_POLICY, policy)

    cluster.run("".join(blocks("Install")))
    wait_until(lambda: injected(cluster.admit("research", pod()).body))

    chosen = cluster.get(f"{CLUSTER_POLICY}/cluster-policy")["spec"]["devicePlugin"]["config"]
    config = cluster.get(f"/api/v1/namespaces/gpu-operator/configmaps/{chosen['name']}")["data"][
        chosen["default"]
    ]
    assert yaml.safe_load(config)["sharing"]["timeSlicing"]["resources"] == [
        {"name": "nvidia.com/gpu", "replicas": 8}
    ]


def assert_unharmed(rig, urgent, background):
    before = background.completed()
    urgent.block()
    background.do("launch", count=5, thread="worker", wait=False)
    wait_until(lambda: [row["state"] for row in rig.processes()] == ["active", "held"])
    urgent.release()
    wait_until(lambda: background.completed() == before + 5)
    assert urgent.stderr() + background.stderr() == ""


def test_from_installing_to_uninstalling_with_pods_running(cluster, kubelet, rig):
    install_as_written(cluster)
    kubelet.install()
    start, look = blocks("Try it")
    cluster.run(start)
    cluster.run(start.splitlines()[-1])  # Applying them again must not try to undo the injection.
    pods = [cluster.scheduled("serving", "urgent"), cluster.scheduled("research", "background")]
    for each in pods:
        kubelet.container(each).run(rig, ["test", "-f", each["spec"]["containers"][0]["command"][1]])
    urgent, background = map(kubelet.start, pods)
    assert priorities(rig) == [75, 25]
    assert_holds(rig, urgent, background)
    status, usage = (
        shlex.split(line.removeprefix("kubectl -n deft exec daemonset/deft --")) for line in look.splitlines()
    )
    assert str(urgent.pid) in kubelet.exec(*status)
    wait_until(lambda: "NAMESPACE" in kubelet.exec(*usage))
    assert "cuda_client" in kubelet.container(pods[0]).run(rig, ["/opt/deft/bin/deft", "status"]).stdout

    (upgrade,) = blocks("Upgrade")
    cluster.run(f"{upgrade.strip()} --set image.tag=next")
    assert kubelet.daemon_pod()["spec"]["initContainers"][0]["image"] == f"{IMAGE}:next"
    with (kubelet.context / "lib" / "libdeft.so").open("ab") as library:
        library.write(b"next")
    kubelet.install()
    assert kubelet.path("/var/lib/deft-library/lib/libdeft.so").read_bytes().endswith(b"next")
    assert has_loaded(background, "libdeft.so (deleted)")
    assert_unharmed(rig, urgent, background)
    urgent.kill()
    urgent = kubelet.start(pods[0])
    assert_unharmed(rig, urgent, background)

    uninstall, remove_claims = blocks("Uninstall")
    cluster.run(uninstall)
    wait_until(lambda: not injected(cluster.admit("research", pod()).body))
    assert_unharmed(rig, urgent, background)
    background.kill()
    assert_unharmed(rig, urgent, kubelet.start(pods[1]))
    writer = pod(volumes=[{"name": "own", "persistentVolumeClaim": {"claimName": "deft-library"}}])
    assert "readOnly: true" in cluster.admit("research", writer).body["message"]

    cluster.delete_pods()
    cluster.run(remove_claims)
    kinds = "pv,pvc,daemonset,validatingadmissionpolicy,mutatingadmissionpolicy"
    assert cluster.run(f"kubectl get -A {kinds} -o name").stdout == ""


def workload(kind, name, labels, containers):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(containers=containers)["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        typed = {"apiVersion": "batch/v1", "spec": {"template": template}}
    else:
        typed = {
            "apiVersion": "apps/v1",
            "spec": {"template": template, "selector": {"matchLabels": {"app": name}}},
        }
    return typed | {"kind": kind, "metadata": {"name": name, "namespace": "research", "labels": labels}}


def test_the_component_for_older_clusters(cluster, kubelet, rig, tmp_path):
    cluster.run("kubectl create namespace deft", check=False)
    cluster.run(*blocks("Older clusters"))
    wait_until(lambda: not injected(cluster.admit("open", pod()).body))
    kubelet.install()

    def asking(priority):
        own = {"DEFT_PRIORITY": priority, "LD_PRELOAD": OWN_PRELOAD, "POD_NAME": "own"}
        return container("model", env=[{"name": name, "value": value} for name, value in own.items()])

    labels = {"deft/inject": "true"}
    workloads = [
        workload("Deployment", "a", labels, [asking("high"), container("proxy", gpu=None)]),
        workload("Job", "b", labels, [asking("low")]),
        workload("StatefulSet", "c", labels, [container()]),
        workload("Deployment", "d", {}, [container()]),
    ]
    shutil.copytree(EXAMPLES / "kubernetes" / "component", tmp_path / "deft")
    (tmp_path / "own.yaml").write_text(yaml.safe_dump_all(workloads))
    (tmp_path / "kustomization.yaml").write_text(
        "resources: [own.yaml]\n" + blocks("Older clusters", "yaml")[0]
    )
    stored = yaml.safe_load(cluster.run(f"kubectl apply -k {tmp_path} --dry-run=server -o yaml").stdout)[
        "items"
    ]
    templates = {each["metadata"]["name"]: each["spec"]["template"] for each in stored}
    assert {name: injected(each) for name, each in templates.items()} == {
        "a": ["model"],
        "b": ["model"],
        "c": ["main"],
        "d": [],
    }

    first, second = (
        kubelet.start(
            cluster.schedule(
                "research", pod(name, templates[name]["metadata"]["annotations"], **templates[name]["spec"])
            )
        )
        for name in "ab"
    )
    assert priorities(rig) == [50, 25]  # The ceiling of this namespace.
    assert has_loaded(first, OWN_PRELOAD)
    first.block()
    second.do("launch", count=5, thread="worker", wait=False)
    wait_until(lambda: second.status()["state"] == "held")
