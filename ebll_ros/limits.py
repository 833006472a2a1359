"""The largest inputs that are accepted. Past them comes a refusal that names the limit."""

MAX_PIXELS = 64_000_000
MAX_FRAMES_PER_TASK = 50_000
MAX_LABELS = 10_000
MAX_NAME_LENGTH = 200
MAX_QUEUED_JOBS = 100
MAX_SPOOL_BYTES = 16 * 2**30
MAX_ARCHIVE_BYTES = 4 * 2**30
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_BLOB_BYTES = 2**30
MAX_ROBOTS = 1000
MAX_KEPT_SCENES = 30
MAX_BOXES_FILE_BYTES = 64 * 2**20
MAX_ANNOTATION_FILE_BYTES = 128 * 2**20

LOW_DISK_MB = 500
"""With less free space than this, the manager and `ebll doctor` complain."""
MIN_REGION_SIDE = 8
