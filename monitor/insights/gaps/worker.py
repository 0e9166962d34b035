"""The process that analyses a week. scikit-learn would otherwise stay in the daemon's memory."""

import gc
import os
import pickle
import sys
from contextlib import suppress

from monitor.child_process import PEER_GONE

if __name__ == "__main__":
    # It lives for seconds, of which collecting and tidying up would take a fifth.
    gc.disable()
    from monitor.insights.gaps.analysis import find_gaps

    with suppress(*PEER_GONE):
        pickle.dump(find_gaps(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()
    os._exit(0)
