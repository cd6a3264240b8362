"""One loop for every model, and the runs that it leaves."""
