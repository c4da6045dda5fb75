"""All that people read: summaries, tables, the wording of notes, charts and the report."""
