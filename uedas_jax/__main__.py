import sys

from uedas_jax.cli import main

sys.exit(main())
