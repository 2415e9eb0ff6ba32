# submitit without a cluster, to try a sweep. All its jobs start at once.
_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.LocalLauncher
submitit_folder: ${hydra.sweep.dir}/.submitit/%j
name: whatchanged
gpus_per_node: null  # null hides every GPU from the jobs
cpus_per_task: null
mem_gb: null
tasks_per_node: 1
timeout_min: 10080
