"""What runs beside a watcher: saved searches, the alerts that they raise, and the threads that hold it together."""
