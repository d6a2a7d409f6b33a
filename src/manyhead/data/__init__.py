"""From a user's files to samples: formats, images, volumes, cuts and the cache."""
