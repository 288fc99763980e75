"""The functions that numba compiles. Only this folder imports numba, and it is imported only when a kernel must run.

Every kernel follows the same rules:

- A `text` is an array of valid UTF-8 bytes, and a position in it is the first byte of a character.
- Kernels allocate nothing. The caller makes work arrays for the batch's longest document, and each document reuses
  them. They are sized for the worst case, but only the pages that are written to take memory.
- Hashes are `uint64`, and every other number is signed, because numba turns a mix of the two into floats.
- The busiest loops cast an index to `uint64`, which spares numba's test for a negative one.
- Two pieces of text count as equal when their 64-bit hashes are.
- The loops over bytes and words use `&`, `|` and sums of booleans where `if` would be natural. Whether the next byte
  ends a word cannot be predicted, and each wrong guess of the processor costs as much as ten bytes.
"""
