"""The dtypes of checkpoints, which outnumber phisim's own, and the signs of quantization."""

import re
from functools import lru_cache

from phisim._support.arguments import brief
from phisim.errors import InvalidArgument

_SAFETENSORS_DTYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}
_DTYPE = re.compile(
    r"bool|(b?float|q?u?int|complex|bits)([1-8]|16|32|64|128)(x\d)?(_\w{1,20})?", re.ASCII
)
# As bitsandbytes, GPTQ, AWQ, compressed-tensors, MXFP4 and PyTorch's own quantization name them.
_PACKED_NAME = re.compile(r"(weight(_packed)?|[._]blocks)$")
_SCALE_NAME = re.compile(
    r"(^|[._])(scales?(_inv|_2)?|absmax|quant_map|quant_state\..*|SCB|zero_point|qzeros|g_idx)$"
)


@lru_cache(maxsize=256)
def dtype_name(spelled: str) -> str:
    """NumPy's spelling, from safetensors', PyTorch's or Paddle's."""
    name = spelled.removeprefix("torch.").removeprefix("paddle.")
    if match := re.fullmatch(r"(B?F|[IUC])P?(\d\w*)", name.upper()):
        name = _SAFETENSORS_DTYPES[match[1]] + match[2]
    if not _DTYPE.fullmatch(name.lower()):
        raise InvalidArgument(f"{brief(spelled)} is not a dtype, such as float32 or BF16.")
    return name.lower()


@lru_cache(maxsize=256)
def bits_of(dtype: str) -> int:
    """
    >>> bits_of("bfloat16"), bits_of("float6_e2m3"), bits_of("bool")
    (16, 6, 8)
    """
    return 8 if dtype == "bool" else int(re.findall(r"\d+", dtype)[0])


def is_float(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat", "complex"))


def is_exponent(dtype: str) -> bool:
    """E8M0 holds only powers of two, so it is never a weight: it scales a block of them."""
    return "e8m0" in dtype


def is_quantized_weight(name: str, dtype: str, rank: int, has_exponents: bool) -> bool:
    if is_float(dtype):
        return bits_of(dtype) <= 8 and not is_exponent(dtype)
    if dtype == "bool" or bits_of(dtype) > 32:
        return False
    is_bytes = bits_of(dtype) <= 8 and has_exponents
    return dtype[0] == "q" or is_bytes or (rank > 1 and bool(_PACKED_NAME.search(name)))


def is_named_as_scale(name: str) -> bool:
    return bool(_SCALE_NAME.search(name))
