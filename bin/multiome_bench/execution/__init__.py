"""Finding, running and scoring one method or metric."""
