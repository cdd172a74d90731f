"""examples/docker/. No test contacts a Docker engine."""

import json

import pytest
from deployed import CONDA_PREFIX, EXAMPLES, assert_holds, priorities, stand_in
from sandbox import OWN_PRELOAD, Container, Mount, has_loaded, host_path

COMPOSE_FILE = EXAMPLES / "docker" / "compose.yaml"
RUN = EXAMPLES / "docker" / "run.sh"
# An example's variable of the same name would replace the image's.
IMAGE_VARIABLES = {"LD_PRELOAD": OWN_PRELOAD}


@pytest.fixture(autouse=True)
def table_folder(rig):
    rig.dir.mkdir()
    rig.dir.chmod(0o1777)


def compose_config(rig, file, profile):
    program = CONDA_PREFIX / "bin" / "docker-compose"
    command = [program, "--file", file, "--profile", profile, "config", "--format", "json"]
    alone = ["env", "-i", f"HOME={rig.root}", f"DOCKER_HOST=unix://{rig.root}/no-engine"]
    return rig.run([*alone, *command], deft=False, check=False)


def start_service(rig, service):
    mounts = [
        Mount(host_path(rig, volume["source"]), volume["target"], volume.get("read_only", False))
        for volume in service["volumes"]
    ]
    container = Container(mounts, IMAGE_VARIABLES | service["environment"])
    if service["command"][0] == "python":
        container.run(rig, ["test", "-f", service["command"][1]])
    (gpu,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert gpu["device_ids"] == ["0"]
    return container.start_client(rig)


@pytest.mark.parametrize("profile", ["pytorch", "tensorrt"])
def test_the_mounts_and_variables_of_compose_schedule_two_containers(rig, profile):
    done = compose_config(rig, COMPOSE_FILE, profile)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    urgent = start_service(rig, services[f"{profile}-urgent"])
    background = start_service(rig, services[f"{profile}-background"])
    assert priorities(rig) == [75, 25]
    assert_holds(rig, urgent, background)
    assert has_loaded(urgent, OWN_PRELOAD)


def test_compose_refuses_a_planted_mistake(rig, tmp_path):
    planted = tmp_path / "compose.yaml"
    planted.write_text(COMPOSE_FILE.read_text().replace("read_only", "readonly"))
    done = compose_config(rig, planted, "pytorch")
    assert done.returncode != 0
    assert "readonly" in done.stderr


def start_with_script(rig, priority):
    words = rig.run([RUN, priority, "image", "two words"], deft=False).stdout.splitlines()
    assert words[:4] + words[-2:] == ["run", "--rm", "--gpus", "all", "image", "two words"]
    container = Container([], dict(IMAGE_VARIABLES))
    for flag, value in zip(words[4:-2:2], words[5:-2:2], strict=True):
        fields = dict(part.partition("=")[::2] for part in value.split(","))
        if flag == "--mount":
            source = host_path(rig, fields["source"])
            container.mounts.append(Mount(source, fields["target"], "readonly" in fields))
        else:
            assert flag == "--env"
            container.variables |= fields
    return container.start_client(rig)


def test_the_mounts_and_variables_of_docker_run_schedule_two_containers(rig, tmp_path):
    stand_in(rig, tmp_path, "docker", r'printf "%s\n" "$@"')
    urgent, background = start_with_script(rig, "high"), start_with_script(rig, "low")
    assert priorities(rig) == [75, 25]
    assert_holds(rig, urgent, background)
    assert has_loaded(urgent, OWN_PRELOAD)
