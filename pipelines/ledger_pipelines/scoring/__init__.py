"""What each group scores with now, and what the next profile has it score with."""
