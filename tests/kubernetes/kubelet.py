"""Stands in for the kubelet: turns the containers of a scheduled pod into sandboxes on the simulated GPU."""

import re
import shutil

from cluster import IMAGE, NODE
from control_plane import PATIENCE
from dockerfile_parse import DockerfileParser
from harness import DEFT, LIBDEFT, wait_until
from observing import ROOT
from sandbox import Container, Mount


def field_of(pod, path):
    name, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.*)'\])?", path).groups()
    return pod["metadata"][name].get(key, "") if key else pod["metadata"][name]


def expand(text, variables):
    """Kubernetes replaces $(NAME) if it knows the name, and $$ always."""
    return re.sub(r"\$(?:\$|\((\w+)\))", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


class Kubelet:
    def __init__(self, cluster, rig, folder):
        self.cluster = cluster
        self.rig = rig
        self.folder = folder
        # The build context of Deft's image.
        self.context = folder / "context"
        for file, place in ((DEFT, "bin"), (LIBDEFT, "lib")):
            (self.context / place).mkdir(parents=True)
            shutil.copy(file, self.context / place)

    def path(self, on_node):
        return self.rig.dir if on_node == "/run/deft" else self.folder / "node" / on_node.lstrip("/")

    def reboot(self):
        for client in self.rig.clients:
            client.kill()
        shutil.rmtree(self.path("/run/deft"))

    def _volume(self, pod, volume):
        """Its folder, and whether it is read-only."""
        namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
        if source := volume.get("persistentVolumeClaim"):
            claim = self.cluster.get(f"{namespace}/persistentvolumeclaims/{source['claimName']}")
            assert claim["status"]["phase"] == "Bound" and "deletionTimestamp" not in claim["metadata"]
            bound = self.cluster.get(f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}")
            return self._volume(pod, bound["spec"])[0], source.get("readOnly", False)
        if source := volume.get("hostPath"):
            assert source["type"] == "DirectoryOrCreate"
            self.path(source["path"]).mkdir(0o755, parents=True, exist_ok=True)
            return self.path(source["path"]), False
        folder = self.folder / pod["metadata"]["uid"] / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        if source := volume.get("configMap"):
            files = self.cluster.get(f"{namespace}/configmaps/{source['name']}")["data"]
        else:  # Of a service account's volume, only the namespace.
            sources = volume["projected"]["sources"] if "projected" in volume else [volume]
            (items,) = (source["downwardAPI"]["items"] for source in sources if "downwardAPI" in source)
            files = {item["path"]: field_of(pod, item["fieldRef"]["fieldPath"]) for item in items}
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder, True

    def _image(self):
        steps = DockerfileParser(str(ROOT / "packaging")).structure
        copies = [step["value"].split() for step in steps if step["instruction"] == "COPY"]
        return [Mount(self.context / source, target, True) for source, target in copies]

    def container(self, pod, declared=None, image_variables=None, image_files=None):
        declared = declared or pod["spec"]["containers"][0]
        mounts = self._image() if declared["image"].startswith(f"{IMAGE}:") else []
        mounts += [Mount(source, target, True) for target, source in (image_files or {}).items()]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in declared["volumeMounts"]:
            folder, read_only = self._volume(pod, volumes[mount["name"]])
            source = folder / mount.get("subPath", "")
            mounts.append(Mount(source, mount["mountPath"], read_only or mount.get("readOnly", False)))
        variables = {"KUBERNETES_SERVICE_HOST": "unused"}
        for variable in declared.get("env", []):
            source = variable.get("valueFrom")
            value = field_of(pod, source["fieldRef"]["fieldPath"]) if source else variable.get("value", "")
            variables[variable["name"]] = expand(value, variables)
        return Container(
            mounts,
            (image_variables or {}) | variables,
            pod["spec"]["securityContext"].get("runAsUser", 0),
            declared.get("securityContext", {}).get("capabilities", {}).get("add", ()),
            host_pid=pod["spec"].get("hostPID", False),
            host_network=True,
        )

    def start(self, pod, **image):
        """The test client takes the place of the first container's command."""
        return self.container(pod, **image).start_client(self.rig)

    def daemon_pod(self):
        """The one that the controller has made from the DaemonSet as it is now."""
        daemon_set = self.cluster.get("/apis/apps/v1/namespaces/deft/daemonsets/deft")["metadata"]
        wanted = daemon_set["uid"], daemon_set["annotations"]["deprecated.daemonset.template.generation"]

        def current():
            found = []
            for pod in self.cluster.pods("deft"):
                own = pod["metadata"]
                if (own["ownerReferences"][0]["uid"], own["labels"]["pod-template-generation"]) != wanted:
                    path = f"/api/v1/namespaces/deft/pods/{own['name']}?gracePeriodSeconds=0"
                    self.cluster.request("DELETE", path)
                elif pod["spec"].get("nodeName") == NODE:
                    found.append(pod)
            return found

        (pod,) = wait_until(current, PATIENCE)
        return pod

    def install(self, check=True):
        """Runs the DaemonSet's init container."""
        pod = self.daemon_pod()
        (declared,) = pod["spec"]["initContainers"]
        sandbox = self.container(pod, declared)
        return sandbox.run(self.rig, [expand(word, sandbox.variables) for word in declared["command"]], check)

    def start_exporter(self):
        pod = self.daemon_pod()
        command = [*self.container(pod).prefix(self.rig), *pod["spec"]["containers"][0]["command"]]
        exporter = self.rig.start_program(command, deft=False)
        assert wait_until(exporter.stderr).startswith("deft: serving")
        status = {"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}
        self.cluster.must(
            "PATCH", f"/api/v1/namespaces/deft/pods/{pod['metadata']['name']}/status", {"status": status}
        )

    def exec(self, *command):
        """As `kubectl exec daemonset/deft` does."""
        return self.container(self.daemon_pod()).run(self.rig, command).stdout
