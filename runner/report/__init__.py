"""Views of a run's events, for people and for programs."""
