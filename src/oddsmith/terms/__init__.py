"""From files and data frames, through a formula, to the columns of a model."""
