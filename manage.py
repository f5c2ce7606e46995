#!/usr/bin/env python
from cytoplatform.cli import main

if __name__ == "__main__":
    main()
