"""The networks: trunks, the neck, and one head for each kind of task."""
