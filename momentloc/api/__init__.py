"""The public functions. Each command calls one. They are grouped so that a command imports only what it needs."""
