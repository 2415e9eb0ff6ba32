# One SLURM job for each run. Needs: pip install 'whatchanged[submitit]'
_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher
submitit_folder: ${hydra.sweep.dir}/.submitit/%j
name: whatchanged
partition: null
account: null
qos: null
constraint: null
gres: null
gpus_per_node: 1  # for more, also add trainer=ddp
cpus_per_task: 4
mem_gb: 32
nodes: 1
tasks_per_node: 1  # trainer=ddp starts its own processes
timeout_min: 720
max_num_timeout: 20  # a job that runs out of time is queued again, and resumes
signal_delay_s: 120
array_parallelism: 64
setup: null  # shell lines to run first, such as [module load cuda]
additional_parameters: {}
