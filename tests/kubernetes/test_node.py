"""Admitted pods at work, on the simulated GPU."""

import json
import urllib.error
import urllib.request

import pytest
from cluster import NODE, container, pod
from control_plane import PATIENCE
from deployed import assert_holds, priorities
from harness import TIMEOUT, CudaError, wait_until
from held_work import finishes, submit
from sandbox import OTHER_PRELOAD, OWN_PRELOAD, has_loaded

pytestmark = pytest.mark.usefixtures("cluster")
PROMETHEUS = "127.0.0.1:9090"


def start_prometheus(cluster):
    """With the settings that the Prometheus Operator would make of the chart's PodMonitor."""
    monitor = cluster.get("/apis/monitoring.coreos.com/v1/namespaces/deft/podmonitors/deft")
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    meta = "__meta_kubernetes_"
    selector = ",".join(f"{key}={value}" for key, value in monitor["spec"]["selector"]["matchLabels"].items())
    own = {"namespace": "namespace", "pod": "pod_name", "container": "pod_container_name"}
    spelling = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    relabelings = [
        {"action": "keep", "source_labels": [f"{meta}pod_container_port_name"], "regex": endpoint["port"]},
        *({"source_labels": [meta + source], "target_label": label} for label, source in own.items()),
        *({spelling.get(key, key): value for key, value in rule.items()} for rule in endpoint["relabelings"]),
    ]
    pods = {"role": "pod", "kubeconfig_file": "kubeconfig", "selectors": [{"role": "pod", "label": selector}]}
    job = {
        "job_name": "deft",
        "scrape_interval": "1s",
        "kubernetes_sd_configs": [pods],
        "relabel_configs": relabelings,
    }
    (cluster.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    return cluster.serve("prometheus", f"--web.listen-address={PROMETHEUS}")


def series_of(metric):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{PROMETHEUS}/api/v1/query?query={metric}", timeout=TIMEOUT) as response:
            return [
                (found["metric"], float(found["value"][1])) for found in json.load(response)["data"]["result"]
            ]
    except urllib.error.URLError:  # It is still starting.
        return []


def test_the_urgent_pod_wins_and_prometheus_names_both(cluster, kubelet, rig):
    prometheus = start_prometheus(cluster)
    kubelet.install()
    kubelet.start_exporter()
    urgent = kubelet.start(cluster.schedule("baseline", pod("server", priorityClassName="urgent")))
    without_account = pod("trainer", priorityClassName="scavenger", automountServiceAccountToken=False)
    background = kubelet.start(cluster.schedule("open", without_account))
    assert priorities(rig) == [75, 25]
    assert_holds(rig, urgent, background)

    wait_until(lambda: len(series_of("deft_process_priority")) == 2, PATIENCE)
    found = {
        (has["instance"], has["namespace"], has["pod"]): value
        for has, value in series_of("deft_process_priority")
    }
    assert found == {(NODE, "baseline", "server"): 75, (NODE, "open", "trainer"): 25}
    ((labels, _),) = series_of("deft_build_info")
    assert labels.keys().isdisjoint({"pod", "namespace"})
    prometheus.kill()


def test_annotations_count_up_to_the_namespaces_ceilings(cluster, kubelet, rig):
    kubelet.install()
    asking = pod(priorityClassName="urgent", annotations={"deft/slo": "20ms", "deft/memory-limit": "8Gi"})
    free, bound = (kubelet.start(cluster.schedule(name, asking)) for name in ("restricted", "open"))
    assert [(row["priority"], row["deadline_seconds"]) for row in rig.processes()] == [(75, 0.02), (50, 0.02)]
    assert [client.do("memory_info")["total"] for client in (free, bound)] == [8 << 30, 2 << 30]
    assert "DEFT_MAX_PRIORITY" in bound.stderr()


@pytest.mark.parametrize("owner", ["image's variable", "pod's variable", "image's file", "pod's file"])
def test_another_preload_survives(cluster, kubelet, rig, tmp_path, owner):
    kubelet.install()
    variable = [{"name": "LD_PRELOAD", "value": OWN_PRELOAD}]
    image = {}
    if owner == "image's variable":
        declared, image = pod(), {"image_variables": {"LD_PRELOAD": OWN_PRELOAD}}
    elif owner == "pod's variable":
        declared = pod(containers=[container(env=variable)])
    elif owner == "image's file":
        (tmp_path / "own").write_text(OWN_PRELOAD)
        declared = pod(annotations={"deft/preload": "variable"})
        image = {"image_files": {"/etc/ld.so.preload": tmp_path / "own"}}
    else:
        config_map = {"metadata": {"name": "own"}, "data": {"file": OTHER_PRELOAD}}
        cluster.must("POST", "/api/v1/namespaces/open/configmaps", config_map)
        mounts = [{"name": "own", "mountPath": "/etc/ld.so.preload", "subPath": "file"}]
        volumes = [{"name": "own", "configMap": {"name": "own"}}]
        declared = pod(containers=[container(env=variable, volumeMounts=mounts)], volumes=volumes)
    client = kubelet.start(cluster.schedule("open", declared), **image)
    assert has_loaded(client, OWN_PRELOAD)
    assert has_loaded(client, OTHER_PRELOAD) == (owner == "pod's file")
    assert (priorities(rig), client.stderr()) == ([50], "")


@pytest.mark.parametrize("namespace", ["open", "restricted"])
@pytest.mark.parametrize("fault", ["nothing installed", "empty library", "no library", "tables closed"])
def test_a_pod_runs_on_a_node_where_deft_is_missing_or_broken(cluster, kubelet, namespace, fault):
    if fault != "nothing installed":
        kubelet.install()
    if fault == "tables closed":  # As after a boot, until the DaemonSet's pod has started.
        kubelet.reboot()
    elif fault != "nothing installed":
        kubelet.path("/var/lib/deft-library/lib/libdeft.so").write_text(
            "" if fault == "empty library" else "text" * 999
        )
    client = kubelet.start(cluster.schedule(namespace, pod()))
    submit(client, 5)
    assert finishes(client, 5)
    assert ("/run/deft" if fault == "tables closed" else "cannot be preloaded") in client.stderr()


def test_a_pod_under_a_quota_gets_no_memory_until_the_tables_are_open(cluster, kubelet, rig):
    kubelet.install()
    kubelet.reboot()
    scheduled = cluster.schedule("baseline", pod())
    with pytest.raises(CudaError, match="cuMemAlloc"):
        kubelet.start(scheduled)
    assert "DEFT_MEMORY_QUOTA cannot be kept" in rig.clients[-1].stderr()
    kubelet.install()
    kubelet.start(scheduled)
    assert priorities(rig) == [50]


def test_a_table_that_a_pod_made_too_early_is_opened_to_all(cluster, kubelet, rig):
    kubelet.install()
    kubelet.reboot()
    early = kubelet.start(cluster.schedule("open", pod("early", securityContext={"runAsUser": 0})))
    kubelet.install()
    urgent = kubelet.start(cluster.schedule("baseline", pod(priorityClassName="urgent")))
    assert_holds(rig, urgent, early)


def test_a_library_that_cannot_be_loaded_does_not_replace_one_that_can(cluster, kubelet, rig):
    kubelet.install()
    library = kubelet.context / "lib" / "libdeft.so"
    library.write_bytes(library.read_bytes()[:8192])
    done = kubelet.install(check=False)
    assert done.returncode == 1
    assert "cannot be loaded, and is not installed" in done.stderr
    kubelet.start(cluster.schedule("open", pod()))
    assert priorities(rig) == [50]
