"""`--state`: keeps a run's record and session in a folder, so that a later run can go on from them."""
