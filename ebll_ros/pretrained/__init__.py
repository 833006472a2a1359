"""What was fitted on general photos for the default backbone. `scripts/pretrain/` fits it."""
