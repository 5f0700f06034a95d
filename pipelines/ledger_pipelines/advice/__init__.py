"""One module per kind of recommendation: each has `INPUTS` and `advise(inputs)`."""
