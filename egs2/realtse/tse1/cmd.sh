# shellcheck shell=bash
# Where jobs run: "local" or "slurm". Under Slurm, all nodes must see this folder and the same Python.
cmd_backend=${cmd_backend:-local}

# Each variable is put in front of a job's command. The recipe adds srun's options for nodes, tasks and GPUs;
# partitions, memory and time limits go here.
case ${cmd_backend} in
    local)
        export train_cmd="" cuda_cmd="" decode_cmd=""
        ;;
    slurm)
        export train_cmd="srun"  # stage 2
        export cuda_cmd="srun"   # stage 4; ask for cores for the loaders too, as with --cpus-per-task=16
        export decode_cmd="srun" # stages 5 and 6
        ;;
    *)
        echo "cmd.sh: cmd_backend is local or slurm, not '${cmd_backend}'" >&2
        exit 2
        ;;
esac
