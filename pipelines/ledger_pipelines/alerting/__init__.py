"""The rules behind the `alerts` table. Each has `INPUTS` and `check(inputs)`."""
