"""Records in, alerts out, with no I/O and no clock. Start reading at `core`."""
