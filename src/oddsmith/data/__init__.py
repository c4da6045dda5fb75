"""From files and data frames to typed columns. One reader serves fit, predict and evaluate."""
