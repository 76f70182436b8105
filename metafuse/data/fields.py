"""Cutting a block of lines into columns of text."""

import numpy as np
import polars as pl

from metafuse.data.sources import Block

_TO_SPACE = bytes.maketrans(b"\t\v\f", b"   ")


def field(index: int) -> pl.Expr:
    return pl.col(f"field{index}")


def split(block: Block, width: int, separator: str) -> pl.DataFrame:
    """A row for each line: `line` and its first `width` fields, null where empty. Quotes mean nothing."""
    # With a header of ours in front, polars cannot mistake the first id for an archive's signature.
    header = separator.join(f"field{index}" for index in range(width)) + "\n"
    return pl.read_csv(
        header.encode() + block.text,
        separator=separator,
        quote_char=None,
        infer_schema=False,
        truncate_ragged_lines=True,
        row_index_name="line",
        row_index_offset=block.first_line,
    )


def split_at_white_space(block: Block, width: int) -> pl.DataFrame:
    """As `split`, at runs of ASCII white space, and without blank lines and comments."""
    text = block.text.translate(_TO_SPACE)
    codes = np.frombuffer(text, np.uint8)
    surplus = codes == ord(" ")
    surplus[1:] &= surplus[:-1] | (codes[:-1] == ord("\n"))
    if surplus.any():
        text = codes[~surplus].tobytes()
    return split(Block(block.first_line, text), width, " ").filter(~field(0).str.starts_with("#"))
