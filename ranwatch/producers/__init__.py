"""Where records come from: the simulator, importers, trace files, the publisher and the recorder."""
