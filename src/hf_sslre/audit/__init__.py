"""Finding and showing wrong labels."""
