"""What a coordinator may ask of banks, whichever runner carries it."""
