import sys

from lzero_ma.cli import main

sys.exit(main())
