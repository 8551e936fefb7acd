"""Planning from recorded reports: a radio map, a model of service quality and a search over both.

A live network cannot be rerun for every candidate plan, as a simulator can. So
each recorded report's signals are shifted by the change in antenna gain toward it.
"""
