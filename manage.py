#!/usr/bin/env python
from kernelproof.cli import main

if __name__ == "__main__":
    main()
