"""Long trainings of one metric or classifier, with checkpoints, here or on Ray Train."""
