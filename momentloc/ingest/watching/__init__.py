"""Keep a library up to date by itself: notice changes, index them, and free the space of what is gone."""
