"""One module for each comparison. Its `measure` takes a `Rig` and returns a `Section`."""
