"""examples/slurm/, on a real Slurm with the simulated driver."""

import pytest
from deployed import STRICT, assert_holds, priorities, stand_in
from harness import LIBDEFT, Rig
from slurm_cluster import Cluster, program


@pytest.fixture(scope="module")
def cluster():
    with Rig(gpu=False) as rig:
        made = Cluster(rig)
        made.start()
        yield made


@pytest.fixture(autouse=True)
def user_environment(rig, cluster):
    libraries = f"{rig.env['LD_LIBRARY_PATH']}:{cluster.plugins}"
    rig.env |= STRICT | {"SLURM_CONF": cluster.env["SLURM_CONF"], "LD_LIBRARY_PATH": libraries}


@pytest.mark.parametrize(
    ("urgent", "background"),
    [
        (["--partition=serving"], ["--partition=batch"]),
        (["--partition=batch", "--qos=urgent"], ["--partition=serving", "--qos=scavenger"]),
    ],
    ids=["by partition", "by QOS"],
)
def test_two_jobs_share_the_gpu_and_the_lower_is_held(rig, cluster, urgent, background):
    srun = [*cluster.enter, program("srun"), "--quiet", "--gres=shard:1"]
    jobs = [rig.start(deft=False, prefix=[*srun, *options]) for options in (urgent, background)]
    assert priorities(rig) == [75, 25]
    assert_holds(rig, *jobs)
    assert [job.exit() for job in jobs] == [0, 0]


def test_a_batch_script_gets_the_priority_of_its_job_and_keeps_its_preloads(rig, cluster, tmp_path):
    env = rig.env | {"DEFT_PRIORITY": "high", "LD_PRELOAD": "libm.so.6"}
    script = f"printenv DEFT_PRIORITY LD_PRELOAD; {program('srun')} printenv DEFT_PRIORITY LD_PRELOAD"
    cluster.run("sbatch", "--wait", f"--output={tmp_path}/output", "--wrap", script, env=env)
    assert (tmp_path / "output").read_text() == 2 * f"low\n{LIBDEFT}:libm.so.6\n"


def test_a_job_runs_on_a_node_where_deft_fails(rig, cluster, tmp_path):
    stand_in(rig, tmp_path, "deft", "exit 1")
    done = cluster.run("srun", "sh", "-c", 'echo "${LD_PRELOAD-unset}"', env=rig.env)
    assert done.stdout == "This task runs without Deft; run deft doctor on gpu1.\nunset\n"
