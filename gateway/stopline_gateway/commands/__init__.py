"""The subcommands of `stopline-gateway`."""
