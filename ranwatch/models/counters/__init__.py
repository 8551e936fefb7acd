"""Outage tests on periodic counters. Arrays have one entry per cell, in their last axis."""
