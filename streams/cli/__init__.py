"""The `chartstream` command, a module for each subcommand."""
