# Several jobs at once on this machine. Needs: pip install 'whatchanged[joblib]'
_target_: hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher
n_jobs: 2  # each holds a model and its optimiser in memory, and gets an equal share of the cores
prefer: processes
batch_size: 1
pre_dispatch: n_jobs
verbose: 0
