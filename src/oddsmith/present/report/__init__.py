"""One offline HTML page of findings, tables and plots. It holds aggregates, never rows."""
