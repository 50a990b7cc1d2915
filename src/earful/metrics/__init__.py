"""One file per model, and the hearing stages that they share. Arrays in, results out, no I/O."""
