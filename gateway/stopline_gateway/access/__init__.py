"""Who may do what, and keeping the gateway's own secrets."""
