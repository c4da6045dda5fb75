"""Numbers that follow from a fit: its inference, and its evaluation."""
