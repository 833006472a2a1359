"""The `ebll` command. Each file holds one subcommand, a few related ones, or shared helpers."""
