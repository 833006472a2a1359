.PHONY: demo test test-slow test-gpu check-install check-aarch64 lint

demo:
	@scripts/env ebll demo

# Humble always checks the types of message fields, and later releases only when asked.
test test-slow: export ROS_PYTHON_CHECK_FIELDS = 1

# Node tests mostly wait, so two files run at once. Torch's threads would then fight for the cores.
test:
	OMP_NUM_THREADS=1 scripts/env pytest -m "not slow" -n 2 --dist loadfile

test-slow:
	scripts/env pytest -m slow

test-gpu:
	scripts/env scripts/checks/gpu
	scripts/env ebll bench speed

check-install:
	scripts/checks/install

check-aarch64:
	scripts/env scripts/checks/aarch64

lint:
	scripts/env ruff check
	scripts/env ruff format --check
	scripts/env mypy
	scripts/env lint-imports --no-logo
