"""The mathematics: arrays in, arrays out, a folder per method."""
