# Parameters of all three nodes, at their defaults. Copy this file, and pass the copy as
# params_file. docs/parameters.md lists the rest. A misspelled name stops the node with a hint.

/**:
  ros__parameters:
    # Holds all that the robot has learned. Back it up: the training images are deleted.
    store: "~/.ros/ebll_store"
    # QoS of the image subscriptions: auto matches the camera; or reliable, or best_effort.
    reliability: "auto"
    # [x, y, width, height] to look at, in pixels. Empty: the whole frame.
    region: []
    # 0 to 1. Higher says unknown more often; lower names strangers more often.
    strictness: 0.5
    # Paths in service requests must lie inside these folders.
    data_folders: ["~/ebll_data"]

/**/classifier:
  ros__parameters:
    # auto takes the best engine that works on this machine, and logs its choice.
    engine: "auto"
    # CPU threads for inference.
    threads: 1
    # A task's name answers with that task's head alone. Empty: all labels compete.
    task: ""
    # Seconds over which answers are averaged. 0: none.
    smoothing: 0.0

/**/learner:
  ros__parameters:
    # ebll, ebll-separate, lwf, ewc, l2, finetune or frozen, unless a request names another.
    method: "ebll"
    # Frames to collect for a label, unless a request names another number.
    frames: 30
    # Most frames per label and condition that are kept for scoring. 0: no image outlives its job.
    holdout_frames: 5
    # CPU threads for training, which runs at low priority. 0: all cores but one.
    training_threads: 0
    # The share of a core that each of them gets when all cores are busy. 0: idle time only.
    training_cpu_share: 0.25

/**/manager:
  ros__parameters:
    # manual holds new versions back until the promote service is called.
    promotion: "auto"
    # The oldest versions are pruned to stay within both of these.
    keep_versions: 20
    disk_budget_mb: 2000
    # A store keeps the network that it was created with, so set these before the first start.
    # backbone: "resnet18.a1_in1k"
    # image_size: 224
