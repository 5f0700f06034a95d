"""Tables that Python computes: each module has a `RECORD` and a `compute(inputs)`."""
