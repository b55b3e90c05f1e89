"""What `torchrun` or `accelerate launch` says about this process. Known before PyTorch is imported."""

import os


def is_first() -> bool:
    """Of several processes, only the first writes and speaks."""
    return os.environ.get("RANK", "0") == "0"


def is_one_of_several() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1
