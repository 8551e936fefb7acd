"""Who moves with whom, from a cell × time × user tensor of SINR.

After "An Approach for Using a Tensor-Based Method for Mobility-User Pattern Determining".
"""
