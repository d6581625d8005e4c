"""The tcgen05 SDK. `tcgen05.fmha` needs PyTorch, and `tcgen05.transformers` Transformers too.

`tcgen05.layout` needs neither, nor CUDA.
"""

from pathlib import Path

#: Holds the commands, headers and libraries. Give it to CMake as CMAKE_PREFIX_PATH.
PREFIX = Path(__file__).parent
