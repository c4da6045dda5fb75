"""The findings in plain sentences. They speak of associations, never of causes."""
