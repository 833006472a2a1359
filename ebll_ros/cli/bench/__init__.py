"""The `ebll bench` subcommands."""
