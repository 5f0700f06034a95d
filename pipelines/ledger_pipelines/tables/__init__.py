"""Every table's record, and the one function that builds a table for a day."""
