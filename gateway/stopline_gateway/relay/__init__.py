"""What the gateway adds to `stopline.relay`: its route, access, config and notes in the journal."""
