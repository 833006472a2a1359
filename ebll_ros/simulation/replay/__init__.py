"""Plays a bag to running nodes, and records what comes back. `ebll_bench.replay` scores that."""
