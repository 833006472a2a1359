# Parameters of all three nodes, at their defaults. Copy this file, and pass the copy as
# params_file. docs/parameters.md lists the rest. A misspelled name stops the node with a hint.

/**:
  ros__parameters:
    # Holds all that the robot has learned. Back it up: the training images are deleted.
    store: "~/.ros/ebll_store"
    # QoS of the image subscriptions: reliable, best_effort, or auto to match the camera's.
    reliability: "auto"
    # Crop images to [x, y, width, height], in pixels. Empty: the whole frame.
    region: []
    # 0 to 1. Raise it if objects that were never taught are given names. Lower it if taught
    # objects are reported as unknown.
    strictness: 0.5
    # Paths in service requests must lie inside these folders.
    data_folders: ["~/ebll_data"]

/**/classifier:
  ros__parameters:
    # The inference library. auto takes the best that works on this machine, and logs its choice.
    engine: "auto"
    # CPU threads for inference.
    threads: 1
    # Choose only among this task's labels, using its own head. Empty: choose among all labels.
    task: ""
    # Average the results over this many seconds. 0: no smoothing.
    smoothing: 0.0
    # The share of the time that searching for new objects may take.
    search_cpu_share: 0.5

/**/learner:
  ros__parameters:
    # The training method, unless a request names another: ebll, ebll-rehearsal, ebll-separate,
    # lwf, ewc, l2, finetune or frozen. docs/methods.md describes them.
    method: "ebll"
    # Frames to collect for a label, unless a request names another number.
    frames: 30
    # At most this many frames per label and condition are kept for scoring, and not trained on.
    # 0: no image is kept after its job ends.
    holdout_frames: 5
    # The model that cuts objects out of a lesson: a name on the Hugging Face hub, or a folder.
    segmenter: "facebook/sam2.1-hiera-tiny"
    # CPU threads for training, which runs at low priority. 0: all cores but one.
    training_threads: 0
    # The share of a core that each of them gets when all cores are busy. 0: idle time only.
    training_cpu_share: 0.25

/**/manager:
  ros__parameters:
    # auto: an accepted version goes live at once. manual: it waits for the promote service.
    promotion: "auto"
    # The oldest versions are deleted to stay within both of these limits.
    keep_versions: 20
    disk_budget_mb: 2000
    # The values that are black and white in 16-bit images, here for a 12-bit camera.
    # pixel_range: [0, 4095]
    # A store keeps the network that it was created with, so set these before the first start.
    # backbone: "mobilenetv3_large_100.ra_in1k"
    # image_size: 160
    # For a small board: image_size 128. With a GPU: backbone "resnet50.a1_in1k".
