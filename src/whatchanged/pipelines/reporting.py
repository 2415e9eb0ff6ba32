from whatchanged.results import write_results


def finish_run(folder, run, loggers):
    write_results(folder, run)
