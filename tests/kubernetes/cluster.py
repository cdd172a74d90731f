"""The control plane with a GPU node, a few namespaces and Deft's chart."""

import copy
import itertools
import json
import re

from control_plane import PATIENCE, ControlPlane
from harness import wait_until
from observing import ROOT

VERSION = re.search(r"project\(deft VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
CHART = ROOT / "dist" / f"deft-{VERSION}.tgz"
IMAGE = "registry.example.com/deft"
NODE = "gpu-1"
LEVEL = "pod-security.kubernetes.io/enforce"
OPTED_IN = {"deft/inject": "true"}
NAMESPACES = {
    "open": OPTED_IN,
    "baseline": OPTED_IN | {LEVEL: "baseline"},
    "restricted": OPTED_IN | {LEVEL: "restricted"},
    "unlabelled": {},
    "serving": {},
    "research": {LEVEL: "baseline"},
    "gpu-operator": {},
}
VALUES = {
    "image": {"repository": IMAGE},
    "priorityClasses": {"urgent": "high", "scavenger": 25},
    "namespaces": {
        "open": {"DEFT_MAX_PRIORITY": "normal", "DEFT_MAX_MEMORY": "2GiB"},
        "baseline": {"DEFT_MEMORY_QUOTA": "4GiB", "DEFT_WEIGHT": 3},
    },
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "dashboard": {"enabled": True},
}


def container(name="main", gpu="nvidia.com/gpu", **fields):
    """One that the strictest level and a quota of CPU and memory allow."""
    limits = {"cpu": "100m", "memory": "64Mi"} | ({gpu: 1} if gpu else {})
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {"name": name, "image": "app", "resources": {"limits": limits}, "securityContext": locked} | fields


def pod(name="pod", annotations=None, labels=None, **spec):
    """All pods have one user, so that only their namespaces tell them apart."""
    user = {"runAsUser": 1000, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    return {
        "metadata": {"name": name, "annotations": annotations, "labels": labels},
        "spec": {"containers": [container()], "securityContext": user} | spec,
    }


def variables_of(declared):
    return {variable["name"]: variable.get("value") for variable in declared.get("env", [])}


def injected(admitted):
    """The names of the containers that have the library."""
    return [
        declared["name"]
        for declared in admitted["spec"].get("initContainers", []) + admitted["spec"]["containers"]
        if any(mount["name"] == "deft-library" for mount in declared.get("volumeMounts", []))
    ]


class Cluster(ControlPlane):
    def __init__(self, folder):
        super().__init__(folder)
        self._installed = None
        self._revisions = itertools.count(1)

    def start(self):
        super().start()
        self.run("scripts/package.sh chart")
        self._add_node()
        for name, value in (("urgent", 100), ("scavenger", -10), ("unmapped", 1), ("probe", 2)):
            declared = {"metadata": {"name": name}, "value": value}
            self.must("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", declared)
        self._define("nvidia.com", "ClusterPolicy", "clusterpolicies", "Cluster")
        self._define("monitoring.coreos.com", "PodMonitor", "podmonitors", "Namespaced")
        self._define("monitoring.coreos.com", "PrometheusRule", "prometheusrules", "Namespaced")
        for name, labels in NAMESPACES.items():
            self.add_namespace(name, labels)

    def _add_node(self):
        room = {"cpu": "64", "memory": "64Gi", "pods": "100", "nvidia.com/gpu": "8"}
        labels = {"nvidia.com/gpu.present": "true", "kubernetes.io/hostname": NODE}
        node = {"metadata": {"name": NODE, "labels": labels}, "status": {"capacity": room}}
        self.must("POST", "/api/v1/nodes", node)
        self.must("PATCH", f"/api/v1/nodes/{NODE}", {"spec": {"taints": None}})
        self.must("POST", "/api/v1/nodes", {"metadata": {"name": "no-gpu"}})

    def _define(self, group, kind, plural, scope):
        """Stands in for an operator's own definition, and takes any fields."""
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {"name": "v1", "served": True, "storage": True, "schema": schema}
        spec = {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)

    def add_namespace(self, name, labels):
        self.must("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        wait_until(lambda: self.request("GET", account).status == 200, PATIENCE)

    def helm(self, command, values, check=True):
        return self.run(f"helm {command} deft {CHART} -n deft -f -", input=json.dumps(values), check=check)

    def install(self, **changes):
        """Installs or upgrades the chart unless it is as asked, and waits until its policy is in force."""
        values = copy.deepcopy(VALUES | changes)
        if self._installed == values:
            return
        self._installed = copy.deepcopy(values)
        mark = values["priorityClasses"]["probe"] = str(next(self._revisions))
        self.helm("upgrade --install --create-namespace", values)

        def is_in_force():
            admitted = self.admit("open", pod(priorityClassName="probe")).body
            return variables_of(admitted["spec"]["containers"][0]).get("DEFT_PRIORITY") == mark

        wait_until(is_in_force)

    def forget_release(self):
        """For a test that runs Helm by itself."""
        self._installed = None

    def admit(self, namespace, declared):
        """What the API server would make of a new pod."""
        return self.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", declared)

    def schedule(self, namespace, declared):
        self.must("POST", f"/api/v1/namespaces/{namespace}/pods", declared)
        return self.scheduled(namespace, declared["metadata"]["name"])

    def scheduled(self, namespace, name):
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        wait_until(lambda: self.get(path)["spec"].get("nodeName") == NODE, PATIENCE)
        return self.get(path)

    def pods(self, namespace):
        return self.get(f"/api/v1/namespaces/{namespace}/pods")["items"]

    def delete_pods(self):
        for namespace in NAMESPACES:
            self.must("DELETE", f"/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")
