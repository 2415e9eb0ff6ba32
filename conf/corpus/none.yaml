# No downstream task.
name: none
