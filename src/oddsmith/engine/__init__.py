"""From arrays to estimates. Nothing here knows a table, a formula or the name of a column."""
