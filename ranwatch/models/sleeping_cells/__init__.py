"""Sleeping cells from MDT reports. `detector` joins the parts."""
