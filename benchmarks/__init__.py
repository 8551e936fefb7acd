"""Each module with a `main` prints figures beside its peers'. `make bench` runs them all."""

from ranwatch.cli.main import use_single_threads

use_single_threads()
