"""The chart's values, and what they render."""

import json

import kubernetes_validate
import pytest
import yaml
from cluster import CHART, IMAGE, VALUES, VERSION, injected, pod
from deployed import EXAMPLES
from harness import wait_until

GROUP = "admissionregistration.k8s.io"
BETA, STABLE = (f"--api-versions {GROUP}/{v}/MutatingAdmissionPolicy" for v in ("v1beta1", "v1"))


def render(cluster, flags, **changes):
    """Without a look at the cluster, unless the flags ask for one."""
    return [
        part
        for part in yaml.safe_load_all(cluster.helm(f"template {flags}", VALUES | changes).stdout)
        if part
    ]


def test_the_chart_has_the_projects_version(bare_cluster):
    chart = yaml.safe_load(bare_cluster.run(f"helm show chart {CHART}").stdout)
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


@pytest.mark.parametrize(
    ("version", "flags", "injection", "apis"),
    [("1.37", f"{BETA} {STABLE}", True, [f"{GROUP}/v1"]), ("1.30", "", False, [])],
)
def test_it_fits_the_schemas_of_releases_that_cannot_run_here(bare_cluster, version, flags, injection, apis):
    flags += f" --kube-version {version}.0"
    parts = render(bare_cluster, flags, claims=["a"], injection={"enabled": injection})
    assert [part["apiVersion"] for part in parts if part["kind"] == "MutatingAdmissionPolicy"] == apis
    for part in parts:
        if not part["apiVersion"].startswith("monitoring.coreos.com"):
            assert kubernetes_validate.validate(part, version, strict=True) == version


@pytest.mark.parametrize(
    ("flags", "changes", "complaint"),
    [
        ("", {}, "set injection.enabled=false and use the Kustomize component"),
        (BETA, {"image": {}}, "set image.repository"),
        (BETA, {"image": {"repository": f"{IMAGE}:1"}}, "must not have a tag"),
        (BETA, {"image": {"repository": IMAGE, "tag": "latest"}}, "tag the image with its version"),
        (BETA, {"priorityClass": {}}, "'priorityClass' not allowed"),
        (BETA, {"priorityClasses": {"a": 1000}}, "/priorityClasses/a"),
        (BETA, {"settings": {"DEFT_MAX_PRIORTY": "low"}}, "'DEFT_MAX_PRIORTY' not allowed"),
        (BETA, {"namespaces": {"a": {"DEFT_MEMORY_QUOTA": 20}}}, "/namespaces/a/DEFT_MEMORY_QUOTA"),
        (BETA, {"namespaces": {"a": {"DEFT_MAX_COMPUTE": 30}}}, "/namespaces/a/DEFT_MAX_COMPUTE"),
        (BETA, {"hostPaths": {"tables": "/run"}}, "/hostPaths/tables"),
    ],
)
def test_a_mistake_is_named(bare_cluster, flags, changes, complaint):
    done = bare_cluster.helm(f"template {flags}", VALUES | changes, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr


def test_how_the_exporter_gets_its_gpus(bare_cluster):
    def access(**own):
        flags = "--dry-run=server --show-only templates/daemonset.yaml"
        (daemon_set,) = render(bare_cluster, f"{flags} {BETA}", daemonSet=own)
        template = daemon_set["spec"]["template"]
        request = f"nvidia.cdi.k8s.io/container.{template['spec']['containers'][0]['name']}"
        return template["spec"].get("runtimeClassName"), template["metadata"]["annotations"].get(request)

    assert access() == (None, None)
    classes = "/apis/node.k8s.io/v1/runtimeclasses"
    bare_cluster.must("POST", classes, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    try:
        assert access() == ("nvidia", None)
        assert access(runtimeClassName="") == (None, None)
        assert access(nri=True) == (None, "management.nvidia.com/gpu=all")
    finally:
        bare_cluster.must("DELETE", f"{classes}/nvidia")


def test_the_alerts_and_the_dashboard_are_those_of_the_examples(cluster):
    rules = cluster.get("/apis/monitoring.coreos.com/v1/namespaces/deft/prometheusrules/deft")
    assert rules["spec"] == yaml.safe_load((EXAMPLES / "monitoring" / "alerts.yml").read_text())
    dashboard = cluster.get("/api/v1/namespaces/deft/configmaps/deft-dashboard")
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    example = EXAMPLES / "monitoring" / "grafana-dashboard.json"
    assert json.loads(dashboard["data"]["deft.json"]) == json.loads(example.read_text())


def test_the_image_is_the_only_value_needed_and_deleted_claims_can_be_made_again(cluster):
    cluster.forget_release()
    least = {"image": VALUES["image"]}
    cluster.run("kubectl -n restricted delete pvc --all")
    volume = "/api/v1/persistentvolumes/deft-usage-restricted"
    wait_until(lambda: cluster.get(volume)["status"]["phase"] == "Released")
    cluster.run(cluster.helm("upgrade", least, check=False).stderr.partition("; run: ")[2])
    cluster.helm("upgrade", least)
    wait_until(lambda: cluster.get(volume)["status"]["phase"] == "Bound")

    def settings():
        admitted = cluster.admit("open", pod(priorityClassName="urgent")).body
        assert injected(admitted) == ["main"]
        return admitted["metadata"]["annotations"]["etc.deft/deft.conf"]

    wait_until(lambda: settings() == "DEFT_SHARE_BY=namespace\n")
