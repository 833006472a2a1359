"""The experiment of Rannen et al. (2017): two tasks, the whole network, and the task known."""
