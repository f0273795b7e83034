"""The researcher's side. It imports no stage."""
