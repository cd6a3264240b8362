"""Answers with the runs that `adapt` wrote in format 2, as their release did. Nothing makes such runs now."""
