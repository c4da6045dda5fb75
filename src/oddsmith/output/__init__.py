"""Getting text and files out safely."""
