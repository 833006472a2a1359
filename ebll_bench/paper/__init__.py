"""The experiment of Rannen et al. (2017): tasks in turn, each answered by its own head."""
