"""One analysis each: a closed window in, findings out."""
