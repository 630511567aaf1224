"""The installed configs. `base` holds every default; each other file holds only its differences."""
