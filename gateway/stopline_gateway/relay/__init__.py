"""What the gateway adds to `stopline.relay`: its route, access, metrics and notes in the journal."""
