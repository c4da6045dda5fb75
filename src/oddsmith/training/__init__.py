"""The whole fit, from a table and a formula to a Record that can score new rows.

Cross-validation repeats `train`, so all that is learned from data is learned there.
"""
