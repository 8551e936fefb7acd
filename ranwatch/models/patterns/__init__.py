"""Cell behaviour patterns, after "Framework for Behavioral Analysis of Mobile Networks".

`daily` sums up each cell's day, `features` makes days comparable, `som` groups the cells, `catalogue` holds
the trained patterns and their forest, `history` keeps each cell's recent days and `changes` judges them.
"""
