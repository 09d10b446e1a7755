"""The subcommands of `stopline-gateway`, and the client, options, views and output that they share."""
