#!/bin/sh
# Gives each task Deft, with a priority from its job's QOS or else its partition. Slurm acts on the lines that this prints.

case ${SLURM_JOB_QOS:-} in
urgent) priority=high ;;
scavenger) priority=low ;;
*)
    case ${SLURM_JOB_PARTITION:-} in
    serving) priority=high ;;
    batch) priority=low ;;
    *) priority=normal ;;
    esac
    ;;
esac

# The PATH is the job's, which may lack Deft. A prolog that failed would end the job.
if preload=$(PATH=$PATH:/usr/local/bin:/usr/bin deft run --gpu off -- printenv LD_PRELOAD); then
    echo "export LD_PRELOAD=$preload"
    echo "export DEFT_PRIORITY=$priority"
else
    echo "print This task runs without Deft; run deft doctor on $SLURMD_NODENAME."
fi
