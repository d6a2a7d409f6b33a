"""From a recipe to a model folder. This needs the `train` extra."""
