"""A store and a scorer, answering: search, evaluation and export."""
