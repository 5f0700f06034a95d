"""Review sheets and the grading page: showing decisions to a person, and taking the verdicts."""
