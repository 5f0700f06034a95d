"""What a team would run instead. Each is a program that prints its stages' times as JSON."""
