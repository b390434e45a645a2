"""One file that holds the whole state, whichever database and storage it came from."""
