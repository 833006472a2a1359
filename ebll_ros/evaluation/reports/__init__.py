"""Reports of accuracy by task and condition, as terminal tables, CSV and HTML."""
