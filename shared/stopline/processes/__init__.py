"""Starting, reading and stopping a process tree. Nothing here knows an agent."""
