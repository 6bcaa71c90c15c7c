"""`fairjax train`, but the joined hosts first do the commands in $EARLIER: starting a host costs more than a run."""

import contextlib
import json
import os
import sys

from fairjax.main import main
from fairjax.training import hosts

if __name__ == "__main__":
    joined = hosts.joined

    @contextlib.contextmanager
    def after_the_earlier(*arguments):
        with joined(*arguments):
            hosts.joined = lambda *arguments: contextlib.nullcontext()
            for flags in json.loads(os.environ["EARLIER"]):
                print(f"status {main(flags)}", file=sys.stderr)
            yield

    hosts.joined = after_the_earlier
    sys.exit(main())
