"""The TOML config, and the defaults that the terminal commands share with it."""
