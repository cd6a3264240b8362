"""Plan the work of `extract` and `index`, and run their stages. It takes a recipe, never a run."""
