"""The kernel program. It uses the standard library alone, and runs on Python 3.9 and later.

    daemon
    └ reaper            adopts orphans, and leaves none behind
      └ host            talks to the daemon; runs the file tools; collects all output
        ├ shell x N     a session each
        └ interpreter   from the first cell on; on the workspace's .venv

Only the interpreter runs the model's Python. So a cell that spins, crashes or patches the standard
library cannot stop the host from answering, and a broken .venv costs no other tool.

Only the daemon reads these files, once. Every process gets them from its parent: see `loader`.
"""

from __future__ import annotations

import os

FOLDER = os.path.dirname(os.path.abspath(__file__))
