"""examples/kubernetes/: checked against the schemas, then acted out in sandboxes, with no cluster."""

import shutil
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from deployed import EXAMPLES, assert_holds, priorities
from dockerfile_parse import DockerfileParser
from harness import DEFT, LIBDEFT, wait_until
from observing import values_of
from sandbox import Container, Mount, host_path

FOLDER = EXAMPLES / "kubernetes"
VERSIONS = ["1.28", "1.37"]


def resources(name):
    return list(yaml.safe_load_all((FOLDER / name).read_text()))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.yaml")))
def test_a_manifest_fits_the_schema(name, version):
    for resource in resources(name):
        assert kubernetes_validate.validate(resource, version, strict=True) == version


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        ("node.yaml", "hostPID", "hostPid", "hostPid"),
        ("node.yaml", "containerPort: 9747", "containerPort: metrics", "integer"),
        ("pods.yaml", "mountPath: /run/deft", "path: /run/deft", "mountPath|'path'"),
        ("pods.yaml", "value: high", "value: 75", "string"),
    ],
)
def test_the_schema_refuses_a_planted_mistake(name, right, wrong, complaint):
    with pytest.raises(kubernetes_validate.ValidationError, match=complaint):
        for resource in yaml.safe_load_all((FOLDER / name).read_text().replace(right, wrong)):
            kubernetes_validate.validate(resource, VERSIONS[-1], strict=True)


def test_the_pods_ask_for_one_share_of_what_is_time_sliced():
    (config_map,) = resources("time-slicing.yaml")
    (shared,) = yaml.safe_load(config_map["data"]["config"])["sharing"]["timeSlicing"]["resources"]
    pods = resources("pods.yaml")
    assert shared["replicas"] >= len(pods)
    for pod in pods:
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {shared["name"]: 1}


class Node:
    """Does a kubelet's part: volumes, init containers, users and capabilities."""

    def __init__(self, rig, folder):
        self.rig = rig
        self.folder = folder
        self.image = self.build_image()

    def build_image(self):
        """The mounts that stand for the Dockerfile's COPY lines."""
        context = self.folder / "context"
        for file, place in ((DEFT, "bin"), (LIBDEFT, "lib")):
            (context / place).mkdir(parents=True)
            shutil.copy(file, context / place)
        steps = DockerfileParser(str(FOLDER)).structure
        copies = [step["value"].split() for step in steps if step["instruction"] == "COPY"]
        return [Mount(context / source, target, True) for source, target in copies]

    def volume(self, pod_name, volume):
        if "configMap" in volume:
            return EXAMPLES
        if "emptyDir" in volume:
            path = self.folder / f"{pod_name}-{volume['name']}"
            path.mkdir()
            path.chmod(0o777)
            return path
        path = host_path(self.rig, volume["hostPath"]["path"])
        if volume["hostPath"]["type"] == "DirectoryOrCreate":
            path.mkdir(mode=0o755, exist_ok=True)
        return path

    def initialise(self, metadata, spec):
        """Runs a pod's init containers, and returns its main one."""
        volumes = {volume["name"]: self.volume(metadata["name"], volume) for volume in spec["volumes"]}
        # What the kubelet and the runtime set.
        given = {"HOSTNAME": metadata["name"], "KUBERNETES_SERVICE_HOST": "unused"}

        def container(declared):
            mounts = [
                Mount(volumes[mount["name"]], mount["mountPath"], mount.get("readOnly", False))
                for mount in declared["volumeMounts"]
            ]
            return Container(
                (self.image if "/deft:" in declared["image"] else []) + mounts,
                given | {variable["name"]: variable["value"] for variable in declared.get("env", [])},
                spec["securityContext"]["runAsUser"],
                declared.get("securityContext", {}).get("capabilities", {}).get("add", ()),
                spec.get("hostPID", False),
            )

        for declared in spec["initContainers"]:
            container(declared).run(self.rig, declared["command"])
        return container(spec["containers"][0])


def scrape(rig, sandbox, port, path):
    """From within the network namespace of that sandbox."""
    (child,) = Path(f"/proc/{sandbox.pid}/task/{sandbox.pid}/children").read_text().split()
    fetch = "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())"
    command = ["env", "-i", shutil.which("nsenter"), "--net", "--target", child, sys.executable, "-c", fetch]
    return rig.run([*command, f"http://127.0.0.1:{port}{path}"], deft=False).stdout


def test_pods_of_two_users_are_scheduled_and_named_in_the_metrics(rig, tmp_path):
    node = Node(rig, tmp_path)
    _, daemon_set = resources("node.yaml")
    spec = daemon_set["spec"]["template"]["spec"]
    exporter = node.initialise(daemon_set["metadata"], spec)
    (declared,) = spec["containers"]

    clients = []
    for pod in resources("pods.yaml"):
        container = node.initialise(pod["metadata"], pod["spec"])
        container.run(rig, ["test", "-f", pod["spec"]["containers"][0]["command"][1]])
        clients.append(container.start_client(rig))
    assert priorities(rig) == [75, 25]
    assert len({row["uid"] for row in rig.processes()} - {0}) == 2
    assert_holds(rig, *clients)

    sandbox = rig.start_program([*exporter.prefix(rig), *declared["command"]], deft=False)
    assert wait_until(sandbox.stderr).startswith("deft: serving")
    address = declared["ports"][0]["containerPort"], declared["readinessProbe"]["httpGet"]["path"]
    text = scrape(rig, sandbox, *address)
    assert values_of(text, "deft_process_priority", pod="urgent") == [75]
    assert values_of(text, "deft_process_priority", pod="background") == [25]
