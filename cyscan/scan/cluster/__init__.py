"""Ray itself: starting it, reaching it and leaving it. Nothing here knows of jobs."""
