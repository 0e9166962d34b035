"""The process that analyses a week. scikit-learn would otherwise stay in the daemon's memory."""

import pickle
import sys
from contextlib import suppress

from monitor.insights.gaps.analysis import find_gaps

if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        pickle.dump(find_gaps(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
