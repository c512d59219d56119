"""`python -m clusterglm` is the `clusterglm` command."""

from clusterglm.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
