"""One job from its options to its record: what `stopline run` and `stopline.run()` share."""
