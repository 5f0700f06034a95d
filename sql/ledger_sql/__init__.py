"""One SELECT per file, named as its table, under a TOML record that describes it."""
