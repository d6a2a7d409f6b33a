"""The verbs that are not a layer of their own: `init`, `check`, `predict` and `demo`."""
