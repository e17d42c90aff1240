"""Write ../codebooks.bin, the tables of GGML's IQ types as signed bytes, from the gguf package."""

from pathlib import Path

import numpy as np
from gguf import quants


def main() -> None:
    books = []
    for kind in (quants.IQ1_S, quants.IQ2_XXS, quants.IQ2_XS, quants.IQ2_S, quants.IQ3_XXS, quants.IQ3_S):
        kind.init_grid()
        books.append(np.asarray(kind.grid).astype(np.int8).tobytes())
    (Path(__file__).parent.parent / "codebooks.bin").write_bytes(b"".join(books))


if __name__ == "__main__":
    main()
