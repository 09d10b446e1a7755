"""Starting, following and stopping agents: the only I/O in a run."""
